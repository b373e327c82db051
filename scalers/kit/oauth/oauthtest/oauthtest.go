// Package oauthtest is a token service for tests.
package oauthtest

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Secret is the client secret that the service takes.
const Secret = "the-client-secret"

// Start returns the URL of a service whose tokens read "token for SCOPE", followed
// by any audience parameter.
func Start(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, password, _ := r.BasicAuth()
		if cmp.Or(password, r.FormValue("client_secret"), r.FormValue("client_assertion")) != Secret {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client","internal":"the service's own business"}`)
			return
		}
		fmt.Fprintf(w, `{"access_token":"token for %s%s","expires_in":3600}`, r.FormValue("scope"), r.FormValue("audience"))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// GiveAzureIdentity gives the process a workload identity at such a service.
func GiveAzureIdentity(t *testing.T) {
	assertion := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(assertion, []byte(Secret), 0o600))
	t.Setenv("AZURE_AUTHORITY_HOST", Start(t))
	t.Setenv("AZURE_TENANT_ID", "tenant")
	t.Setenv("AZURE_CLIENT_ID", "server")
	t.Setenv("AZURE_FEDERATED_TOKEN_FILE", assertion)
}

// Class says how the server treats a failed login: as refused, throttled or an outage.
func Class(err error) string {
	if _, throttled := errors.AsType[*scalers.ThrottledError](err); throttled {
		return "throttled"
	}
	if errors.Is(err, scalers.ErrLogin) {
		return "refused"
	}
	return "outage"
}

// Answering returns the URL of a service that answers every request with this status and JSON.
func Answering(t *testing.T, status int, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}
