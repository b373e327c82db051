// Package rq runs the Python plugin in examples/rq, and real RQ workers.
package rq

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/redis"
)

const release = "rq==3.1.0"

// Python returns a command in an environment with RQ and the plugin's requirements.
func Python(t testing.TB, args ...string) harness.Command {
	requirements := filepath.Join(harness.Root(t), "examples", "rq", "requirements.txt")
	pinned, err := os.ReadFile(requirements)
	require.NoError(t, err)
	dir := harness.Install(t, fmt.Sprintf("python-rq-%.4x", sha256.Sum256(append(pinned, release...))), func(dir string) {
		harness.Run(t, harness.Command{Path: harness.Need(t, "python3", "run the RQ plugin"), Args: []string{"-m", "venv", dir}})
		harness.Run(t, harness.Command{Path: filepath.Join(dir, "bin", "pip"), Args: []string{"install", "--quiet", "--requirement", requirements, release}})
	})
	return harness.Command{Path: filepath.Join(dir, "bin", "python"), Args: args, Env: []string{"PYTHONDONTWRITEBYTECODE=1"}}
}

// StartPlugin generates the plugin's stubs as its README says, and runs it at addr.
func StartPlugin(t testing.TB, addr string) *harness.Process {
	stubs := t.TempDir()
	harness.Run(t, Python(t, "-m", "grpc_tools.protoc", "-I", filepath.Join(harness.Root(t), "proto"),
		"--python_out", stubs, "--grpc_python_out", stubs, "backlogscaler/plugin/v1/plugin.proto"))
	command := Python(t, filepath.Join(harness.Root(t), "examples", "rq", "plugin.py"), addr)
	command.Name, command.Env = "rq-plugin", append(command.Env, "PYTHONPATH="+stubs)
	plugin := harness.Start(t, command)
	plugin.AwaitPort(t, addr)
	return plugin
}

// ConfigFile returns the path of a config file that lists a plugin at addr as rq.
func ConfigFile(t testing.TB, addr string) string {
	return harness.WriteFile(t, "config.yaml", "plugins:\n  - scalerType: rq\n    address: "+addr+"\n")
}

// Keys returns a trigger's metadata for a queue.
func Keys(server *redis.Server, queue string) map[string]string {
	host, port, _ := net.SplitHostPort(server.Addr)
	return map[string]string{"scalerType": "rq", "host": host, "port": port, "password": redis.Password, "queue": queue}
}
