package standin

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nkeys"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const host = "broker.invalid"

var webAddresses = []string{"https://" + host, "http://" + host}

// addresses holds, by "type/key", the forms of an address, with TLS and without.
var addresses = map[string][]string{
	"rabbitmq/host":                        slices.Concat(webAddresses, []string{"amqps://" + host, "amqp://" + host}),
	"rabbitmq/amqpHost":                    {"amqps://" + host, "amqp://" + host},
	"rabbitmq/managementHost":              append([]string{"none"}, webAddresses...),
	"nats-jetstream/natsServers":           {"tls://" + host, host},
	"prometheus/serverAddress":             webAddresses,
	"solace-event-queue/solaceSempBaseURL": webAddresses,
	"aws-sqs-queue/awsEndpoint":            webAddresses,
	"postgresql/sslmode":                   {"require", "disable"},
	"postgresql/connection":                eachCombination([]string{"host=" + host, "user=stand-in", "sslmode=require", "application_name=stand-in"}, " "),
}

// forms holds, by key, the stand-ins for other values that need a particular form.
var forms = map[string][]string{
	"tls":                   {"enable", "disable"},
	"address":               {host + ":3306"},
	"bootstrapServers":      {host + ":3306"},
	"oauthTokenURI":         webAddresses[:1],
	"oauthTokenEndpointUri": webAddresses[:1],
	"awsRoleArn":            {"arn:aws:iam::123456789012:role/stand-in"},
	"query":                 {"SELECT 1"},
}

var region = regexp.MustCompile(`\b[a-z]{2}(-[a-z]+)+-\d+\b`)

// candidates returns the stand-ins to try for a key. Some must agree with the values that are seen.
func candidates(scalerType string, key scalers.Key, seen map[string]string) []string {
	if list := addresses[scalerType+"/"+key.Name]; list != nil {
		return list
	}
	oneForEach := func(item, other string) []string {
		return []string{item + strings.Repeat(","+item, strings.Count(seen[other], ","))}
	}
	switch key.Name {
	case "ca", "cert":
		return []string{throwaway().certificate}
	case "key":
		return []string{throwaway().key}
	case "nkey":
		return []string{throwaway().natsSeed}
	case "credentials":
		return []string{
			fmt.Sprintf(`{"type": "service_account", "project_id": "stand-in", "client_email": "stand-in@%s", "private_key": %q}`, host, throwaway().key),
			"-----BEGIN NATS USER JWT-----\na.b.c\n------END NATS USER JWT------\n\n" +
				"-----BEGIN USER NKEY SEED-----\n" + throwaway().natsSeed + "\n------END USER NKEY SEED------\n",
		}
	case "host":
		return oneForEach(host, "port")
	case "port":
		return oneForEach("3306", "host")
	case "awsRegion":
		return []string{cmp.Or(region.FindString(seen["queueURL"]), "us-east-1")}
	case "connection":
		return []string{"Endpoint=sb://" + cmp.Or(seen["namespace"], "stand-in") + "." + host + "/;SharedAccessKeyName=stand-in;SharedAccessKey=stand-in"}
	case "connectionString":
		dsn := fmt.Sprintf("%s@tcp(%s)/", cmp.Or(seen["username"], "stand-in"), net.JoinHostPort(cmp.Or(seen["host"], host), cmp.Or(seen["port"], "3306")))
		return []string{dsn, dsn + "?tls=true"}
	case "authModes":
		return eachCombination(key.Enum, ",")
	}
	switch {
	case forms[key.Name] != nil:
		return forms[key.Name]
	case key.Enum != nil:
		return key.Enum
	case key.Default != "":
		return []string{key.Default, "1"}
	}
	return []string{"stand-in", "1", "0", "a=1"} // text; a number or true; false; a map
}

// eachCombination joins each subset of items but the empty one.
func eachCombination(items []string, separator string) []string {
	var all []string
	for _, item := range items {
		for _, earlier := range slices.Clone(all) {
			all = append(all, earlier+separator+item)
		}
		all = append(all, item)
	}
	return all
}

type credentials struct{ certificate, key, natsSeed string }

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
		natsSeed:    string(must(must(nkeys.CreateUser()).Seed())),
	}
})

// must is for calls on fixed input, which fail only if the system has no randomness.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
