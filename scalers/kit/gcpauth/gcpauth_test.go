package gcpauth

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2/jws" //nolint:staticcheck // frozen, but an independent check of our tokens

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/offline"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/proxytest"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/gcpauth/gcpauthtest"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/oauth/oauthtest"
)

func TestMain(m *testing.M) { offline.Main(m) }

func logIn(t *testing.T, document string, serverIdentity bool) (token, project string) {
	login, err := Google{ServiceAccountKey: scalers.Secret(document)}.Login(MonitoringRead, serverIdentity)
	require.NoError(t, err)
	token, err = login.Token(t.Context())
	require.NoError(t, err)
	project, err = login.Project(t.Context())
	require.NoError(t, err)
	return token, project
}

func TestAKeySignsItsOwnTokensAndIgnoresItsTokenURI(t *testing.T) {
	gcpauthtest.GiveServerIdentity(t, "server-token", "home")
	document, public := gcpauthtest.Key(t, "shop")
	for _, saved := range []string{document, "\ufeff" + strings.ReplaceAll(document, "\n", "\r\n") + "\r\n"} {
		token, project := logIn(t, saved, false)
		require.NoError(t, jws.Verify(token, public))
		claims, err := jws.Decode(token)
		require.NoError(t, err)
		assert.Equal(t, MonitoringRead, claims.Scope)
		assert.Equal(t, "shop", project)
	}
}

func TestAKeyWithoutAProjectDoesNotGetTheServers(t *testing.T) {
	gcpauthtest.GiveServerIdentity(t, "server-token", "home")
	t.Setenv("GOOGLE_CLOUD_PROJECT", "home")
	t.Setenv("CLOUDSDK_CORE_PROJECT", "home")
	document, _ := gcpauthtest.Key(t, "")
	_, project := logIn(t, document, false)
	assert.Empty(t, project)
}

func TestServerIdentity(t *testing.T) {
	gcpauthtest.GiveServerIdentity(t, "server-token", "home")
	token, project := logIn(t, "", true)
	assert.Equal(t, "server-token", token)
	assert.Equal(t, "home", project)

	t.Setenv("CLOUDSDK_CORE_PROJECT", "other")
	_, project = logIn(t, "", true)
	assert.Equal(t, "other", project)
}

func TestOnlyAServiceAccountKeyIsTaken(t *testing.T) {
	gcpauthtest.GiveServerIdentity(t, "server-token", "home")
	for document, want := range map[string]string{
		``: "connectionRef",
		`{"type":"external_account","credential_source":{"file":"token"}}`:                  "only give a service_account",
		`{"type":"external_account","credential_source":{"url":"http://127.0.0.1:1"}}`:      "only give a service_account",
		`{"type":"external_account","credential_source":{"executable":{"command":"true"}}}`: "only give a service_account",
		`{"type":"service_account","TYPE":"external_account"}`:                              "only give a service_account",
		`{"type":"impersonated_service_account"}`:                                           "only give a service_account",
		`{"type":"gdch_service_account","ca_cert_path":"ca.pem"}`:                           "only give a service_account",
		`{"type":"service_account"}`:                                                        "no client_email",
		`{"type":"service_account","client_email":"a@b","private_key":"junk"}`:              "no PEM key",
		`key.json`: "not a path",
	} {
		assert.ErrorContains(t, Google{ServiceAccountKey: scalers.Secret(document)}.Check(false), want, document)
	}
	assert.ErrorContains(t, Google{ServiceAccountKey: "{}"}.Check(true), "keep one login")
}

func serverToken(t *testing.T) (string, error) {
	login, err := Google{}.Login(MonitoringRead, true)
	require.NoError(t, err)
	return login.Token(t.Context())
}

// federate gives the server an identity that trades the text at subjectURL for a token.
func federate(t *testing.T, subjectURL, tokenURL string) {
	gcpauthtest.GiveServerIdentity(t, "server-token", "home")
	file := filepath.Join(t.TempDir(), "credentials.json")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `{"type":"external_account","audience":"pool",
		"subject_token_type":"urn:ietf:params:oauth:token-type:jwt","token_url":%q,"credential_source":{"url":%q}}`, tokenURL, subjectURL), 0o600))
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
}

func TestFailuresOfTheServersIdentity(t *testing.T) {
	subject := oauthtest.Answering(t, 200, "subject")
	for status, want := range map[int]string{400: "refused", 429: "throttled", 503: "outage"} {
		federate(t, subject, oauthtest.Answering(t, status, "{}"))
		_, err := serverToken(t)
		require.ErrorContains(t, err, strconv.Itoa(status))
		assert.Equal(t, want, oauthtest.Class(err), "exchange: %d", status)
	}
	for status, want := range map[int]string{403: "refused", 404: "refused", 408: "outage"} {
		gcpauthtest.GiveServerIdentity(t, "server-token", "home")
		t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(oauthtest.Answering(t, status, "no"), "http://"))
		_, err := serverToken(t)
		require.Error(t, err)
		assert.Equal(t, want, oauthtest.Class(err), "metadata server: %d", status)
	}
}

func TestOnlyTheTokenServiceIsReachedThroughTheProxy(t *testing.T) {
	proxy := proxytest.Start(t)
	exchange := proxy.Serve(t, "sts", oauthtest.Answering(t, 200, `{"access_token":"federated","expires_in":3600}`))
	federate(t, oauthtest.Answering(t, 200, "subject"), exchange)
	token, err := serverToken(t)
	require.NoError(t, err)
	assert.Equal(t, "federated", token)

	federate(t, "http://instance"+proxytest.Domain, exchange)
	_, err = serverToken(t)
	require.ErrorContains(t, err, "tests look up no host names")
	assert.Equal(t, []string{"sts"}, proxy.Asked())
}
