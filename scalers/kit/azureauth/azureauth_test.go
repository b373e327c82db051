package azureauth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/offline"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/proxytest"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/oauth/oauthtest"
)

func TestMain(m *testing.M) { offline.Main(m) }

// giveServerIdentity sets what the workload identity webhook would, with a fake
// Entra ID whose tokens repeat the request, and have expired so that none is kept.
func giveServerIdentity(t *testing.T) (authority, assertionFile string) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{tenant}/oauth2/v2.0/token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		proof := r.FormValue("client_secret") + r.FormValue("client_assertion")
		if status := map[string]int{"wrong": 401, "busy": 429, "outage": 503}[proof]; status != 0 {
			w.WriteHeader(status)
			fmt.Fprint(w, `{"error":"refused","error_description":"AADSTS7000215"}`)
			return
		}
		fmt.Fprintf(w, `{"token_type":"Bearer","expires_in":-1,"access_token":"%s %s %s %s"}`,
			r.PathValue("tenant"), r.FormValue("client_id"), proof, r.FormValue("scope"))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	assertionFile = filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(assertionFile, []byte("first\n"), 0o600))
	t.Setenv("AZURE_AUTHORITY_HOST", server.URL+"/")
	t.Setenv("AZURE_TENANT_ID", "home")
	t.Setenv("AZURE_CLIENT_ID", "server")
	t.Setenv("AZURE_FEDERATED_TOKEN_FILE", assertionFile)
	return server.URL, assertionFile
}

func token(t *testing.T, k Azure, serverIdentity bool) (string, error) {
	tokens, err := k.Tokens("api://bus", serverIdentity)
	if err != nil {
		return "", err
	}
	return tokens.Token(t.Context())
}

func TestWhoLogsIn(t *testing.T) {
	authority, _ := giveServerIdentity(t)
	got, err := token(t, Azure{AzureTenantID: "shop", AzureClientID: "app", AzureClientSecret: "secret", Authority: authority}, false)
	require.NoError(t, err)
	assert.Equal(t, "shop app secret api://bus/.default", got)

	got, err = token(t, Azure{AzureClientID: "other"}, true)
	require.NoError(t, err)
	assert.Equal(t, "home other first api://bus/.default", got)
}

func TestTheRotatedAssertionIsUsed(t *testing.T) {
	_, file := giveServerIdentity(t)
	tokens, err := Azure{}.Tokens("api://bus/.default", true)
	require.NoError(t, err)
	for _, assertion := range []string{"first", "second"} {
		require.NoError(t, os.WriteFile(file, []byte(assertion), 0o600))
		got, err := tokens.Token(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "home server "+assertion+" api://bus/.default", got)
	}
}

func TestATriggerAloneNeverGetsTheServersIdentity(t *testing.T) {
	authority, _ := giveServerIdentity(t)
	for _, k := range []Azure{{}, {AzureTenantID: "home", AzureClientID: "server"}, {AzureClientSecret: "secret"}} {
		k.Authority = authority
		_, err := token(t, k, false)
		assert.ErrorContains(t, err, "connectionRef")
	}
}

func TestFailuresOfEntraID(t *testing.T) {
	authority, _ := giveServerIdentity(t)
	fail := func(secret scalers.Secret) error {
		_, err := token(t, Azure{AzureTenantID: "shop", AzureClientID: "app", AzureClientSecret: secret, Authority: authority}, false)
		require.ErrorContains(t, err, "AADSTS7000215")
		return err
	}
	assert.ErrorIs(t, fail("wrong"), scalers.ErrLogin)
	assert.NotErrorIs(t, fail("outage"), scalers.ErrLogin)
	assert.ErrorAs(t, fail("busy"), new(*scalers.ThrottledError))

	t.Setenv("AZURE_FEDERATED_TOKEN_FILE", "")
	_, err := token(t, Azure{}, true)
	assert.ErrorContains(t, err, "no Azure workload identity")
}

func TestMistakesAreNamed(t *testing.T) {
	err := Azure{AzureTenantID: "../x", AzureClientSecret: "s"}.Check(true)
	assert.ErrorContains(t, err, "azureTenantID:")
	assert.ErrorContains(t, err, "serverIdentity:")

	var cloud Cloud
	require.NoError(t, cloud.UnmarshalText([]byte("AZURECHINACLOUD")))
	assert.Equal(t, China, cloud)
	assert.Error(t, cloud.UnmarshalText([]byte("AzureGermanCloud")))
}

func TestNotEveryStatus400IsARefusal(t *testing.T) {
	for code, want := range map[string]string{
		"AADSTS700024": "refused", "AADSTS900331": "refused",
		"AADSTS50166": "outage", "AADSTS501661": "outage", "AADSTS90061": "outage", "AADSTS90033": "outage",
		"AADSTS50196": "throttled",
	} {
		authority := oauthtest.Answering(t, 400, fmt.Sprintf(`{"error":"invalid_request","error_description":"%s: No."}`, code))
		_, err := token(t, Azure{AzureTenantID: "shop", AzureClientID: "app", AzureClientSecret: "s", Authority: authority}, false)
		require.ErrorContains(t, err, code)
		assert.Equal(t, want, oauthtest.Class(err), code)
	}
}

func TestEntraIDIsReachedThroughTheProxy(t *testing.T) {
	authority, _ := giveServerIdentity(t)
	t.Setenv("AZURE_AUTHORITY_HOST", proxytest.Start(t).Serve(t, "entra", authority))
	_, err := token(t, Azure{}, true)
	assert.NoError(t, err)
}
