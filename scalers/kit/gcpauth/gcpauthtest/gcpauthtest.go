// Package gcpauthtest makes Google credentials for tests.
package gcpauthtest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

// Key returns the JSON key of a new service account in a project, and the key
// that verifies its tokens. Its token_uri is a closed loopback port.
func Key(t testing.TB, project string) (document string, public *rsa.PublicKey) {
	private, err := rsa.GenerateKey(rand.Reader, 1024) // small, since tests make many
	require.NoError(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	text, err := json.MarshalIndent(map[string]string{
		"type":           "service_account",
		"project_id":     project,
		"private_key_id": "1",
		"private_key":    string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
		"client_email":   "scaler@example.iam.gserviceaccount.com",
		"token_uri":      "http://127.0.0.1:1/token",
	}, "", "  ")
	require.NoError(t, err)
	return string(text), &private.PublicKey
}

// GiveServerIdentity points the process at a loopback stand-in for the metadata
// server, which has this token and project, and hides any other credentials.
func GiveServerIdentity(t *testing.T, token, project string) {
	mux := http.NewServeMux()
	mux.HandleFunc("/computeMetadata/v1/instance/service-accounts/default/token", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600,"token_type":"Bearer"}`, token)
	})
	mux.HandleFunc("/computeMetadata/v1/project/project-id", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, project)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT", "CLOUDSDK_CONFIG"} {
		t.Setenv(name, "")
	}
}
