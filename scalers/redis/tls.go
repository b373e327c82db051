package redis

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"slices"
)

// tlsFor returns the TLS settings for one server. Clusters and sentinels often
// announce IP addresses under a certificate for the name that the user gave, so a
// server that was announced may prove either its own host or a seed's.
func tlsFor(base *tls.Config, address string, seeds []string) *tls.Config {
	if slices.Contains(seeds, address) {
		return base
	}
	hosts := []string{hostOf(address)}
	for _, seed := range seeds {
		hosts = append(hosts, hostOf(seed))
	}
	config := base.Clone()
	if i := slices.IndexFunc(hosts, isName); i >= 0 {
		config.ServerName = hosts[i] // SNI cannot carry an IP address
	}
	if base.InsecureSkipVerify {
		return config
	}
	// crypto/tls checks one name, so VerifyConnection makes the whole check in its place.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		chain := state.PeerCertificates
		proven := slices.IndexFunc(hosts, func(host string) bool { return chain[0].VerifyHostname(host) == nil })
		options := x509.VerifyOptions{DNSName: hosts[max(proven, 0)], Roots: base.RootCAs, Intermediates: x509.NewCertPool()}
		for _, intermediate := range chain[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		if _, err := chain[0].Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
		}
		return nil
	}
	return config
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

func isName(host string) bool {
	_, err := netip.ParseAddr(host)
	return err != nil
}
