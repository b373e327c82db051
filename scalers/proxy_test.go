package scalers

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheProxyIsUsedUnderTheAddressGuard(t *testing.T) {
	resolver := net.DefaultResolver
	defer func() { net.DefaultResolver = resolver }()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("only the proxy knows outside names")
	}}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `"`+r.URL.Host+`"`)
	}))
	defer proxy.Close()
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY"} {
		t.Setenv(name, proxy.URL)
	}
	t.Setenv("NO_PROXY", ".svc")

	var asked string
	require.NoError(t, GetJSON(t.Context(), NewHTTPClient(nil), url.URL{Scheme: "http", Host: "queue.invalid"}, &asked))
	assert.Equal(t, "queue.invalid", asked)

	// The choice is checked on its own: nothing is sent to these addresses.
	choose := func(address string) (*url.URL, error) {
		return newGuardedProxy().forRequest(httptest.NewRequest(http.MethodGet, address, nil))
	}
	for _, host := range []string{"169.254.169.254", "[fd00:ec2::254]", "Metadata.Google.Internal.", "2852039166", "0xa9fea9fe", "169.254.43518"} {
		for _, scheme := range []string{"http://", "https://"} {
			_, err := choose(scheme + host + "/")
			assert.ErrorContains(t, err, "a trigger may not reach", host)
		}
	}
	direct, err := choose("https://prometheus.monitoring.svc/")
	require.NoError(t, err)
	assert.Nil(t, direct)
}
