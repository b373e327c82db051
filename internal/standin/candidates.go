package standin

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// candidates returns the stand-ins to try for a key. Some must agree with the values that are seen.
func candidates(scaler scalers.Scaler, key scalers.Key, seen map[string]string) []string {
	if own := scaler.Migration().StandIns; own != nil {
		if list := own(key.Name, seen); list != nil {
			return list
		}
	}
	switch {
	case key.Name == "ca", key.Name == "cert":
		return []string{throwaway().certificate}
	case key.Name == "key":
		return []string{PrivateKey()}
	case len(key.Examples) > 0:
		return key.Examples
	case key.Enum != nil && key.Type == scalers.List:
		return Combinations(key.Enum, ",")
	case key.Enum != nil:
		return key.Enum
	case key.Default != "":
		return []string{key.Default, "1"}
	}
	list := []string{"stand-in", "1", "0", "a=1"} // text; a number or true; false; a map
	for _, other := range slices.Sorted(maps.Keys(seen)) {
		// A list may have to be as long as another key's.
		if ones := "1" + strings.Repeat(",1", strings.Count(seen[other], ",")); key.Connection && !key.Secret && !slices.Contains(list, ones) {
			list = append(list, ones)
		}
	}
	return list
}

// Combinations joins each subset of items but the empty one.
func Combinations(items []string, separator string) []string {
	var all []string
	for _, item := range items {
		for _, earlier := range slices.Clone(all) {
			all = append(all, earlier+separator+item)
		}
		all = append(all, item)
	}
	return all
}

type credentials struct{ certificate, key string }

// PrivateKey returns a key in PEM that nothing trusts.
func PrivateKey() string { return throwaway().key }

// throwaway returns credentials that are well formed, and that nothing trusts.
var throwaway = sync.OnceValue(func() credentials {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{}
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return credentials{
		certificate: encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))),
		key:         encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	}
})

// must is for calls on fixed input, which fail only if the system has no randomness.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
