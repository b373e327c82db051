package redis

import (
	"crypto/tls"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
)

func TestAnAnnouncedServerProvesItsOwnHostOrASeeds(t *testing.T) {
	ca := testcert.NewCA(t)
	// The certificate is for localhost and 127.0.0.1.
	f := startTLSFake(t, &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "redis").Pair}})
	for name, c := range map[string]struct {
		address, seed string
		trusted       testcert.Cert
		good          bool
	}{
		"the seed's name":   {"127.0.0.2:1", "localhost:1", ca, true},
		"its own address":   {"127.0.0.1:1", "redis.example:1", ca, true},
		"neither":           {"127.0.0.2:1", "redis.example:1", ca, false},
		"another authority": {"127.0.0.2:1", "localhost:1", testcert.NewCA(t), false},
	} {
		conn, err := net.Dial("tcp", f.address)
		require.NoError(t, err)
		err = tls.Client(conn, tlsFor(&tls.Config{RootCAs: c.trusted.Pool()}, c.address, []string{c.seed})).Handshake()
		if c.good {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorAs(t, err, new(*tls.CertificateVerificationError), name)
		}
		require.NoError(t, conn.Close())
	}
}
