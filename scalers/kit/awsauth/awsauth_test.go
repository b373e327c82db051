package awsauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/offline"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/proxytest"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/oauth/oauthtest"
)

func TestMain(m *testing.M) { offline.Main(m) }

const role = "arn:aws:iam::123456789012:role/reader"

var failures = map[string]struct {
	status         int
	class, message string
}{
	"AccessDenied":              {403, "refused", ""},
	"ExpiredTokenException":     {400, "refused", ""},
	"IDPRejectedClaim":          {403, "refused", ""},
	"InvalidIdentityToken":      {400, "refused", "Incorrect token audience"},
	"InvalidIdentityToken-keys": {400, "outage", "Couldn't retrieve verification key from your identity provider"},
	"IDPCommunicationError":     {400, "outage", ""},
	"RequestTimeout":            {400, "outage", ""},
	"InternalFailure":           {500, "outage", ""},
	"Throttling":                {400, "throttled", ""},
}

// fakeSTS gives out keys whose id says who asked for them. A role's name picks a failure.
func fakeSTS(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		action, caller := r.FormValue("Action"), r.FormValue("WebIdentityToken")
		if _, signed, ok := strings.Cut(r.Header.Get("Authorization"), "Credential="); ok {
			caller, _, _ = strings.Cut(signed, "/")
		}
		code := filepath.Base(r.FormValue("RoleArn"))
		if failure, ok := failures[code]; ok {
			w.WriteHeader(failure.status)
			fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", strings.TrimSuffix(code, "-keys"), failure.message)
			return
		}
		fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%[1]s(%[2]s)</AccessKeyId>
			<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>%[3]s</Expiration>
			</Credentials></%[1]sResult></%[1]sResponse>`,
			action, caller+r.FormValue("ExternalId"), time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// giveServerIdentity replaces the process's AWS settings with IRSA on a fake.
func giveServerIdentity(t *testing.T) (stsURL string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	dir, stsURL := t.TempDir(), fakeSTS(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte("server"), 0o600))
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "none"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(dir, "none"))
	t.Setenv("AWS_ENDPOINT_URL_STS", stsURL)
	t.Setenv("AWS_ROLE_ARN", role)
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", filepath.Join(dir, "token"))
	return stsURL
}

func retrieve(t *testing.T, k AWS, serverIdentity bool) (aws.Credentials, error) {
	provider, err := k.Credentials(t.Context(), "eu-west-1", serverIdentity)
	if err != nil {
		return aws.Credentials{}, err
	}
	return provider.Retrieve(t.Context())
}

func TestWhoLogsIn(t *testing.T) {
	stsURL := giveServerIdentity(t)
	for want, c := range map[string]struct {
		keys           AWS
		serverIdentity bool
	}{
		"tenant":                            {keys: AWS{AccessKeyID: "tenant", SecretAccessKey: "s"}},
		"AssumeRole(tenant-7)":              {keys: AWS{AccessKeyID: "tenant", SecretAccessKey: "s", RoleARN: role, ExternalID: "-7", STSEndpoint: stsURL}},
		"AssumeRoleWithWebIdentity(server)": {keys: AWS{IdentityOwner: "operator"}, serverIdentity: true},
		"AssumeRole(AssumeRoleWithWebIdentity(server))": {keys: AWS{RoleARN: role, STSEndpoint: stsURL}, serverIdentity: true},
	} {
		got, err := retrieve(t, c.keys, c.serverIdentity)
		require.NoError(t, err, want)
		assert.Equal(t, want, got.AccessKeyID)
	}
}

func TestATriggerAloneNeverGetsTheServersIdentity(t *testing.T) {
	stsURL := giveServerIdentity(t)
	for _, k := range []AWS{{}, {IdentityOwner: "operator"}, {RoleARN: role, STSEndpoint: stsURL}, {AccessKeyID: "half"}, {SessionToken: "t"}} {
		_, err := retrieve(t, k, false)
		assert.ErrorContains(t, err, "connectionRef")
	}
}

func TestFailuresOfTheTokenService(t *testing.T) {
	stsURL := giveServerIdentity(t)
	for code, failure := range failures {
		failing := "arn:aws:iam::1:role/" + code
		_, err := retrieve(t, AWS{AccessKeyID: "a", SecretAccessKey: "s", RoleARN: failing, STSEndpoint: stsURL}, false)
		require.ErrorContains(t, err, strings.TrimSuffix(code, "-keys"))
		assert.Equal(t, failure.class, oauthtest.Class(err), code)
	}
	for _, code := range []string{"IDPCommunicationError", "IDPRejectedClaim"} {
		t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::1:role/"+code)
		_, err := retrieve(t, AWS{RoleARN: role, STSEndpoint: stsURL}, true)
		require.ErrorContains(t, err, code)
		assert.Equal(t, failures[code].class, oauthtest.Class(err), "the server's own exchange: %s", code)
	}

	_, err := retrieve(t, AWS{AccessKeyID: "a", SecretAccessKey: "s", RoleARN: role, STSEndpoint: "http://127.0.0.1:1"}, false)
	require.ErrorContains(t, err, "connection refused")
	assert.NotErrorIs(t, err, scalers.ErrLogin)
}

func TestMistakesAreNamed(t *testing.T) {
	err := AWS{AccessKeyID: "a", RoleARN: "reader"}.Check("example.com/x", true)
	for _, key := range []string{"awsRegion", "serverIdentity", "awsRoleArn"} {
		assert.ErrorContains(t, err, key+":")
	}
	assert.ErrorContains(t, AWS{ExternalID: "7"}.Check("eu-west-1", true), "needs awsRoleArn")
}

// giveMetadataIdentity replaces IRSA with the metadata service that a variable names.
func giveMetadataIdentity(t *testing.T, variable, address string) {
	giveServerIdentity(t)
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "")
	t.Setenv(variable, address)
}

func TestPodIdentitysRefusalIsARefusedLogin(t *testing.T) {
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.True(t, r.Close, "only our client, which sends no plain HTTP to a proxy, closes each socket")
		http.Error(w, "Unauthorized Exception! EKS does not have permissions to assume the associated role.", http.StatusBadRequest)
	}))
	t.Cleanup(agent.Close)
	giveMetadataIdentity(t, "AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.URL)
	_, err := retrieve(t, AWS{}, true)
	assert.ErrorIs(t, err, scalers.ErrLogin)
}

func TestTokenServicesAreReachedThroughTheProxy(t *testing.T) {
	stsURL, proxy := giveServerIdentity(t), proxytest.Start(t)
	t.Setenv("AWS_ENDPOINT_URL_STS", proxy.Serve(t, "irsa", stsURL))
	for name, keys := range map[string]AWS{"server": {}, "tenant": {AccessKeyID: "a", SecretAccessKey: "s"}} {
		keys.RoleARN, keys.STSEndpoint = role, proxy.Serve(t, name, stsURL)
		_, err := retrieve(t, keys, name == "server")
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"irsa", "server", "tenant"}, proxy.Asked())
}

func TestAMetadataServiceIsNeverReachedThroughTheProxy(t *testing.T) {
	proxy := proxytest.Start(t)
	giveMetadataIdentity(t, "AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://instance"+proxytest.Domain)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
	_, err := retrieve(t, AWS{}, true)
	require.ErrorContains(t, err, "tests look up no host names")
	assert.Empty(t, proxy.Asked())
}

func TestCredentialsAreRenewedInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var issued atomic.Int32
		var down atomic.Bool
		provider := renewing(aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			time.Sleep(4 * time.Second)
			if down.Load() {
				return aws.Credentials{}, errors.New("down")
			}
			return aws.Credentials{AccessKeyID: fmt.Sprint(issued.Add(1)), SecretAccessKey: "s", CanExpire: true, Expires: time.Now().Add(time.Hour)}, nil
		})))
		_, err := provider.Retrieve(t.Context())
		require.NoError(t, err)
		end := time.Now().Add(90 * time.Minute)
		for began := time.Now(); began.Before(end); began = time.Now() {
			down.Store(time.Until(end) > 31*time.Minute) // until a minute before the first expire
			found, err := provider.Retrieve(t.Context())
			require.NoError(t, err)
			require.False(t, found.Expired())
			require.Zero(t, time.Since(began))
			time.Sleep(15 * time.Second)
		}
		assert.EqualValues(t, 2, issued.Load())
	})
}
