package prometheus

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/gcpauth/gcpauthtest"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/oauth/oauthtest"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/promql"
)

// ask sends one query to a handler. The keys are a named connection's, so they may be an admin's.
func ask(t *testing.T, k keys, handler http.HandlerFunc) error {
	server := httptest.NewServer(handler)
	defer server.Close()
	named := keys{"serverAddress": server.URL + "/prefix/"}
	maps.Copy(named, k)
	parsed, err := scaler.Parse(scalers.Input{Named: named, Metadata: keys{"query": "a + b", "threshold": "5"}})
	require.NoError(t, err)
	client, err := parsed.Connection.Connect(t.Context(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer client.Close()
	_, err = client.Read(t.Context(), parsed.Source)
	return err
}

func sent(t *testing.T, k keys) *http.Request {
	requests := make(chan *http.Request, 1)
	require.NoError(t, ask(t, k, func(w http.ResponseWriter, r *http.Request) {
		requests <- r
		fmt.Fprint(w, vector(`"1"`))
	}))
	return <-requests
}

func TestParametersStayText(t *testing.T) {
	r := sent(t, keys{"namespace": "a&b=c", "queryParameters": "dedup=true, x=1&y", "apiKey": "k&y", "method": "query"})
	assert.Equal(t, "/prefix/api/v1/query", r.URL.Path)
	assert.Equal(t, url.Values{"query": {"a + b"}, "namespace": {"a&b=c"}, "dedup": {"true"}, "x": {"1&y"}, "api_key": {"k&y"}}, r.URL.Query())
}

func TestLogins(t *testing.T) {
	for _, c := range []struct{ keys, headers keys }{
		{keys{"authModes": "basic", "username": "u", "password": "p "}, keys{"Authorization": "Basic dTpwIA=="}},
		{
			keys{"authModes": "bearer, custom", "token": "t\n", "customAuthHeader": "x-key", "customAuthValue": "v"},
			keys{"Authorization": "Bearer t", "X-Key": "v"},
		},
		{keys{"authMode": "apiKey", "apiKey": "k", "customHeaders": "X-Key=YWI="}, keys{"X-Api-Key": "k", "X-Key": "YWI=", "Authorization": ""}},
		{
			keys{"oauthTokenURI": oauthtest.Start(t), "clientID": "app", "clientSecret": oauthtest.Secret, "scope": "read"},
			keys{"Authorization": "Bearer token for read"},
		},
	} {
		r := sent(t, c.keys)
		for name, want := range c.headers {
			assert.Equal(t, want, r.Header.Get(name), name)
		}
	}
	assert.Equal(t, "metrics.example", sent(t, keys{"customHeaders": "host=metrics.example"}).Host)
}

func TestCloudLogins(t *testing.T) {
	oauthtest.GiveAzureIdentity(t)
	gcpauthtest.GiveServerIdentity(t, "google's", "project")
	for name, value := range (keys{
		"AWS_ACCESS_KEY_ID": "SERVER", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_PROFILE": "", "AWS_CONFIG_FILE": "", "AWS_SHARED_CREDENTIALS_FILE": "",
	}) {
		t.Setenv(name, value)
	}
	for want, k := range map[string]keys{
		`^Bearer token for https://prometheus.monitor.azure.us/.default$`: {"serverIdentity": "true", "identityProvider": "azure", "cloud": "AzureUSGovernmentCloud"},
		`^Bearer google's$`: {"serverIdentity": "true", "identityProvider": "gcp"},
		`^AWS4-HMAC-SHA256 Credential=SERVER/\d+/eu-west-1/aps/aws4_request`: {"serverIdentity": "true", "awsRegion": "eu-west-1"},
		`^AWS4-HMAC-SHA256 Credential=TENANT/.*SignedHeaders=host;x-amz-date;x-tenant,`: {
			"awsRegion": "eu-west-1", "awsAccessKeyID": "TENANT", "awsSecretAccessKey": "secret", "customHeaders": "X-Tenant=a",
		},
		`^$`: {},
	} {
		assert.Regexp(t, want, sent(t, k).Header.Get("Authorization"))
	}
}

func TestFailedReplies(t *testing.T) {
	replying := func(status int, body string) error {
		return ask(t, keys{"apiKey": "hunter2", "method": "query"}, func(w http.ResponseWriter, _ *http.Request) {
			if status == 0 {
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		})
	}
	assert.ErrorContains(t, replying(400, `{"status":"error","error":"parse error"}`), "parse error")
	assert.ErrorContains(t, replying(503, vector(`"1"`)), "HTTP 503")
	assert.ErrorContains(t, replying(200, "<html>"), "check serverAddress")
	assert.ErrorContains(t, replying(200, vector(`"1"`)+strings.Repeat(" ", promql.MaxReplyBytes)), "over the limit")
	assert.NotContains(t, replying(0, "").Error(), "hunter2")
	var throttled *scalers.ThrottledError
	require.ErrorAs(t, replying(429, ""), &throttled)
	assert.Equal(t, 7*time.Second, throttled.RetryAfter)
}

func TestMistakes(t *testing.T) {
	for want, k := range map[string]keys{
		"serverAddress: must be":          {"serverAddress": "prometheus:9090"},
		"may not hold ?":                  {"serverAddress": "http://p?a=b"},
		"is not https":                    {"tls": "enable"},
		"need a TLS link":                 {"tlsSkipVerify": "true"},
		"threshold":                       {"threshold": "0"},
		"namespace is already set":        {"namespace": "a", "queryParameters": "namespace=b"},
		"bearerToken: required":           {"authModes": "bearer"},
		"cert and key: required":          {"authModes": "tls"},
		"does not list bearer":            {"authModes": "basic", "username": "u", "bearerToken": "hunter2"},
		"conflicts with username":         {"authModes": "basic,bearer", "username": "u", "bearerToken": "hunter2"},
		"conflicts with serverAddress":    {"serverAddress": "http://u:hunter2@p", "username": "u"},
		"conflicts with customHeaders":    {"customHeaders": "authorization=hunter2", "awsRegion": "eu-west-1"},
		"not a valid HTTP header":         {"customAuthHeader": "X-A", "customAuthValue": "hunter2\r\nX-B: c"},
		"clientID: required":              {"oauthTokenURI": "http://idp"},
		"only a named connection":         {"serverIdentity": "true"},
		"give both, or use a named":       {"awsRegion": "eu-west-1"},
		"identityOwner: operator":         {"awsRegion": "eu-west-1", "identityOwner": "operator"},
		"credentialsFromEnvFile: not sup": {"credentialsFromEnvFile": "KEY"},
		"logins to aws and azure":         {"awsRegion": "eu-west-1", "azureClientID": "app"},
	} {
		all := keys{"serverAddress": "http://p", "query": "up", "threshold": "5"}
		maps.Copy(all, k)
		_, err := scaler.Parse(scalers.Input{Metadata: all})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
