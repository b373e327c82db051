package connections

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/plugins"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

type brokerConnection struct {
	Address  string         `key:"address,required"`
	Password scalers.Secret `key:"password"`
	Port     int            `key:"port"`
}

func (brokerConnection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	return nil, errors.ErrUnsupported
}

type queueConfig struct {
	Queue string `key:"queue,required"`
}

func (queueConfig) Trigger(brokerConnection) (scalers.Trigger, error) {
	return scalers.Trigger{}, errors.ErrUnsupported
}

var testScalers = []scalers.Scaler{
	scalers.New[brokerConnection, queueConfig]("queue"),
	scalers.New[brokerConnection, queueConfig]("stream"),
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func load(t *testing.T, text string) (*Store, error) {
	return Load(write(t, filepath.Join(t.TempDir(), "config.yaml"), text), testScalers, func(map[string]plugins.Endpoint) {}, slog.New(slog.DiscardHandler))
}

// withKeys is a config of one connection, c, for the namespace a.
func withKeys(keys ...string) string {
	return "connections:\n  c:\n    scalerTypes: [queue]\n    namespaces: [a]\n    keys:\n      " + strings.Join(keys, "\n      ") + "\n"
}

func keysOf(t *testing.T, s *Store) map[string]string {
	t.Helper()
	keys, err := s.Lookup("a", "c", "queue")
	require.NoError(t, err)
	return keys
}

func TestValuesComeFromTextFilesAndTheEnvironment(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("BROKER_PORT", "5672")
	write(t, filepath.Join(dir, "login", "password"), "ends in a space \n")
	path := write(t, filepath.Join(dir, "config.yaml"),
		withKeys("address: [one:1, two:2]", "password: {file: login/password}", "port: {env: BROKER_PORT}", "queue: 0123"))
	s, err := Load(path, testScalers, func(map[string]plugins.Endpoint) {}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"address": "one:1,two:2", "passwordFromEnv": "ends in a space \n", "portFromEnv": "5672", "queue": "0123"}, keysOf(t, s))
}

func TestAConnectionServesOnlyItsNamespacesAndTypes(t *testing.T) {
	s, err := load(t, `
connections:
  private: {scalerTypes: queue, namespaces: "a, b", keys: {address: x}}
  public: {scalerTypes: [queue, stream], namespaces: ["*"], keys: {address: y}}`)
	require.NoError(t, err)
	for _, allowed := range [][3]string{{"a", "private", "queue"}, {"b", "private", "queue"}, {"z", "public", "stream"}} {
		_, err := s.Lookup(allowed[0], allowed[1], allowed[2])
		assert.NoError(t, err, allowed)
	}
	_, err = s.Lookup("a", "private", "stream")
	assert.EqualError(t, err, `connection "private" is for queue, not for stream`)

	for _, namespace := range []string{"z", "*", "", "a, b"} {
		_, missing := s.Lookup(namespace, "missing", "stream")
		_, denied := s.Lookup(namespace, "private", "stream")
		require.Error(t, missing)
		assert.EqualError(t, denied, strings.Replace(missing.Error(), "missing", "private", 1))
	}
}

func TestTheSameConfigAsPeopleSaveIt(t *testing.T) {
	clean := withKeys("address: x", "port: 1")
	for name, text := range map[string]string{
		"Windows":  "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"markers":  "---\n" + clean + "---\n# the end\n",
		"JSON":     `{"connections": {"c": {"scalerTypes": ["queue"], "namespaces": ["a"], "keys": {"address": "x", "port": 1}}}}`,
		"anchors":  "connections:\n  b: &b {scalerTypes: queue, namespaces: a, keys: &k {address: x, port: 2}}\n  c: {<<: *b, keys: {<<: [*k], port: 1}}",
		"circular": "connections:\n  c: &c {<<: *c, scalerTypes: queue, namespaces: a, keys: {address: x, port: 1}}",
	} {
		s, err := load(t, text)
		require.NoError(t, err, name)
		assert.Equal(t, map[string]string{"address": "x", "port": "1"}, keysOf(t, s), name)
	}
}

func TestMistakesAreNamedAndSecretsAreNot(t *testing.T) {
	empty := write(t, filepath.Join(t.TempDir(), "empty"), "\n")
	large := write(t, filepath.Join(t.TempDir(), "large"), strings.Repeat("x", maxFileBytes+1))
	good := withKeys("address: x")
	for text, want := range map[string]string{
		"":                                     "the file is empty",
		"{}":                                   "no connections field",
		"conections: {}":                       `line 1: the file: unknown field "conections"; did you mean "connections"?`,
		"connections: [a]":                     "connections must be a mapping",
		"connections: {c: {}}":                 "namespaces is missing",
		good + "---\n" + good:                  "a second YAML document",
		good + "  c: {}":                       `line 7: connections: "c" appears twice`,
		good + "  a/b: {}":                     "a name is letters",
		good + "\tport: 1":                     "line 7 is indented with a tab",
		"```yaml\n" + good:                     "line 1 is a Markdown fence",
		withKeys("port:\u00a01", "address: x"): "line 6 has a no-break space",
		withKeys("port: 1"):                    "address: required",
		withKeys("addrezs: x"):                 `line 2: connection "c": as queue: unknown key "addrezs"; did you mean "address"?`,
		good + "      port: ab":                "must be a whole number",

		strings.Replace(good, "[a]", "[]", 1):         "namespaces is empty",
		strings.Replace(good, "[a]", "[team-*]", 1):   `neither a namespace's name nor "*"`,
		strings.Replace(good, "[queue]", "[qeue]", 1): `unknown scaler type "qeue"; did you mean "queue"?`,

		good + "      passwordFromEnv: PW":               "write password: {env: NAME}",
		good + "      password: {env: NO_SUCH_VARIABLE}": "NO_SUCH_VARIABLE is unset",
		good + "      password: {file: missing}":         "no such file",
		good + "      password: {file: " + empty + "}":   "is empty",
		good + "      password: {file: " + large + "}":   "limit of 4 MiB",
		good + "      password: {file: a, env: b}":       "must be text, {file: PATH} or {env: NAME}",
		good + "      password: {hunter2}":               "quote text that starts with {",
		good + "      password: *hunter2":                "quote a value that starts with *",
		good + "      password: !hunter2 x":              "quote a value that starts with !",
		good + "      password: &hunter2":                "quote a value that starts with # or &",
		good + "      password: #hunter2":                "quote a value that starts with # or &",
	} {
		_, err := load(t, text)
		if assert.ErrorContains(t, err, want, text) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(withKeys("address: [a, b]", "password: {file: x}"))
	f.Add("connections:\n  c: &c {<<: [*c], scalerTypes: a, namespaces: '*', keys: {a: {env: B}}}\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		declarations, _, err := parse([]byte(text))
		if err != nil {
			return
		}
		for _, d := range declarations {
			require.NotEmpty(t, d.namespaces)
			require.NotEmpty(t, d.scalerTypes)
			for _, value := range d.keys {
				require.NotZero(t, value)
			}
		}
	})
}

func TestMistakesInPluginsAreNamed(t *testing.T) {
	for text, words := range map[string]string{
		"{rq: {address: a}}":                                             "must be a list",
		"[{scalerType: rq}]":                                             "plugin 1: address is missing",
		"[{scalerType: rq, addrss: 'localhost:1'}]":                      `did you mean "address"`,
		"[{scalerType: rq, address: 'http://localhost:1'}]":              "must be HOST:PORT",
		"[{scalerType: r q, address: 'localhost:1'}]":                    "letters, digits",
		"[{scalerType: queue, address: 'localhost:1'}]":                  "has a scaler of that type already",
		"[{scalerType: rq, address: 'rq.invalid:1'}]":                    "beyond loopback",
		"[{scalerType: rq, address: 'rq.invalid:1', tls: {ca: ca.crt}}]": "beyond loopback",
		"[{scalerType: rq, address: 'localhost:1', tls: {ca: ca.crt}}]":  "no such file",
		"[&a {scalerType: rq, address: 'localhost:1'}, *a]":              "appears twice",
	} {
		_, err := load(t, "plugins: "+text)
		assert.ErrorContains(t, err, words, text)
	}
	_, err := load(t, "plugins: [{scalerType: a, address: 'rq.invalid:1', allowPlaintext: true}, {scalerType: b, address: 'unix:/run/b.sock'}]")
	assert.NoError(t, err)
}
