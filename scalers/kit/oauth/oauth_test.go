package oauth

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/offline"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/proxytest"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/oauth/oauthtest"
)

func TestMain(m *testing.M) { offline.Main(m) }

func TestTokens(t *testing.T) {
	k := OAuth{TokenURI: oauthtest.Start(t), ClientID: "app", ClientSecret: oauthtest.Secret, Scopes: []string{"a", "b"}, EndpointParams: "audience=%40x"}
	tokens, err := k.Tokens(bearer.HTTPClient())
	require.NoError(t, err)
	token, err := tokens.Token(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "token for a b@x", token)

	k.ClientSecret = "wrong"
	tokens, err = k.Tokens(bearer.HTTPClient())
	require.NoError(t, err)
	_, err = tokens.Token(t.Context())
	require.ErrorIs(t, err, scalers.ErrLogin)
	assert.Contains(t, err.Error(), "invalid_client")
	assert.NotContains(t, err.Error(), "own business")
}

func TestAllMistakesAreReported(t *testing.T) {
	_, err := OAuth{TokenURI: "token-service", EndpointParams: "a=%zz"}.Tokens(nil)
	for _, key := range []string{"oauthTokenURI:", "clientID:", "endpointParams:"} {
		assert.ErrorContains(t, err, key)
	}
}

func token(t *testing.T, address string) (string, error) {
	tokens, err := OAuth{TokenURI: address, ClientID: "app", ClientSecret: oauthtest.Secret}.Tokens(bearer.HTTPClient())
	require.NoError(t, err)
	return tokens.Token(t.Context())
}

func TestTheErrorCodeOutranksTheStatus(t *testing.T) {
	for _, c := range []struct {
		status     int
		code, want string
	}{
		{400, "invalid_grant", "refused"},
		{200, "invalid_client", "refused"},
		{400, "temporarily_unavailable", "outage"},
		{400, "server_error", "outage"},
		{503, "unknown_error", "outage"},
		{400, "slow_down", "throttled"},
		{429, "temporarily_unavailable", "throttled"},
	} {
		_, err := token(t, oauthtest.Answering(t, c.status, fmt.Sprintf(`{"error":%q}`, c.code)))
		require.ErrorContains(t, err, c.code)
		assert.Equal(t, c.want, oauthtest.Class(err), c)
	}
}

func TestTheTokenServiceIsReachedThroughTheProxy(t *testing.T) {
	_, err := token(t, proxytest.Start(t).Serve(t, "login", oauthtest.Start(t)))
	require.NoError(t, err)

	_, err = token(t, "https://blocked"+proxytest.Domain)
	require.ErrorContains(t, err, "Forbidden")
	assert.Equal(t, "outage", oauthtest.Class(err), "the proxy refused, not the token service")
}
