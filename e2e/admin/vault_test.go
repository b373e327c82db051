package admin

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// TestTheVaultRecipe gives the manual's template to a real Vault Agent, and its connection to the server.
func TestTheVaultRecipe(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "security.md"))
	require.NoError(t, err)
	recipe := regexp.MustCompile("(?s)agent-inject-template-password: '(.*?)'\n(connections:.*?)```").FindStringSubmatch(string(page))
	require.NotNil(t, recipe)

	redis, addr, secrets := startBroker(t), harness.Addr(t), t.TempDir()
	binary, env := filepath.Join(harness.Conda(t, "vault=2.0.1"), "bin", "vault"), []string{"HOME=" + t.TempDir(), "VAULT_ADDR=http://" + addr, "VAULT_TOKEN=root"}
	vault := func(args ...string) harness.Command { return harness.Command{Path: binary, Env: env, Args: args} }
	harness.Start(t, vault("server", "-dev", "-dev-root-token-id=root", "-dev-no-store-token", "-dev-listen-address="+addr)).AwaitLog(t, "Root Token")
	rotate := func(password string) {
		redis.setPassword(t, "scaler", password)
		redis.push(t, "jobs", 1)
		harness.Eventually(t, "Vault to take the password", func() error {
			_, _, err := harness.Try(vault("kv", "put", "secret/redis", "password="+password))
			return err
		})
	}
	rotate("first-s3cret")
	// In a pod the agent logs in with its service account, and the injector writes this file.
	harness.Start(t, vault("agent", "-config", harness.WriteFile(t, "agent.hcl", fmt.Sprintf(`
auto_auth {
  method "token_file" {
    config = { token_file_path = %q }
  }
}
template_config {
  static_secret_render_interval = "1s"
}
template {
  contents    = %q
  destination = %q
}`, harness.WriteFile(t, "token", "root"), recipe[1], filepath.Join(secrets, "password"))))).AwaitLog(t, "rendered")

	config := strings.NewReplacer("/vault/secrets", secrets, "redis.cache:6379", redis.addr).Replace(recipe[2])
	client := harness.Dial(t, harness.Serve(t, "--config", harness.WriteFile(t, "config.yaml", config)).Addr)
	ref := list("billing", "jobs", "connectionRef", "cache")
	client.AwaitValue(t, ref, 1)
	rotate("second-s3cret")
	client.AwaitValue(t, ref, 2)
}
