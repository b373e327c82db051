package scalers_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

type connection struct {
	Servers  []string                  `key:"servers,required" alias:"server"`
	Password scalers.Secret            `key:"password"`
	Headers  map[string]scalers.Secret `key:"headers"`
	Database int32                     `key:"database,open" min:"0" max:"15"`
	Identity bool                      `key:"serverIdentity,admin"`
	scalers.TLS
}

func (connection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	return nil, errors.ErrUnsupported
}

type config struct {
	Queue     string        `key:"queue,required"`
	Threshold float64       `key:"lagThreshold" default:"10" above:"0"`
	Operation string        `key:"operation" default:"sum" enum:"sum,max"`
	Window    time.Duration `key:"window" default:"5m"`
	Exact     *bool         `key:"exact"`
	File      struct{}      `key:"file" refuse:"give the text in ca"`
}

func (c config) String() string { return c.Queue }

func (c config) Trigger(conn connection) (scalers.Trigger, error) {
	if c.Queue == "leak" {
		return scalers.Trigger{}, fmt.Errorf("cannot use %q", conn.Password.Reveal())
	}
	return scalers.Trigger{Source: c, Metrics: []scalers.Metric{{Name: "test", Target: c.Threshold}}}, nil
}

type keys = map[string]string

var scaler = scalers.New[connection, config]("test")

func with(more keys) keys {
	all := keys{"servers": "a:1", "queue": "jobs"}
	maps.Copy(all, more)
	return all
}

func TestKeysAsPeopleTypeThem(t *testing.T) {
	parsed, err := scaler.Parse(scalers.Input{Metadata: keys{
		"serverFromEnv": " a:1 , b:2,\n", "queue": " jobs\n", "queueFromEnv": "loses to the literal",
		"passwordFromEnv": " keeps spaces \r\n", "headers": "X-Key=YWI=, b = 2", "exact": "tRUE",
		"window": "1500", "lagThreshold": "  ", "tls": "Enable",
	}})
	require.NoError(t, err)
	assert.Equal(t, connection{
		Servers: []string{"a:1", "b:2"}, Password: " keeps spaces ", Headers: map[string]scalers.Secret{"X-Key": "YWI=", "b": "2"},
		TLS: scalers.TLS{Enabled: new(scalers.Switch(true))},
	}, parsed.Connection)
	assert.Equal(t, config{Queue: "jobs", Threshold: 10, Operation: "sum", Window: 1500 * time.Millisecond, Exact: new(true)}, parsed.Source)
}

func TestAllMistakesComeTogether(t *testing.T) {
	mistakes := map[[2]string]string{
		{"lagTreshold", "500"}:     `unknown key "lagTreshold"; did you mean "lagThreshold"?`,
		{"passwordFromENV", "x"}:   `did you mean "passwordFromEnv"?`,
		{"zzzzzz", "x"}:            `unknown key "zzzzzz"`,
		{"lagThreshold", "0"}:      "lagThreshold: is 0, but must be above 0",
		{"operation", "sum,max"}:   `operation: "sum,max" is not one of sum, max`,
		{"tls", "enable,disable"}:  "must be enable or disable",
		{"database", "9999999999"}: "is too large",
		{"window", "5 minutes"}:    "must be a duration",
		{"exact", "maybe"}:         "must be true or false",
		{"headers", "a=1,hunter2"}: "headers: item 2 is not name=value",
		{"servers", " , "}:         "has commas and no item",
		{"queue", ""}:              "queue: required",
		{"file", "/ca.pem"}:        "file: not supported: give the text in ca",
		{"serverIdentity", "true"}: "only a named connection",
	}
	all := keys{}
	for pair := range mistakes {
		all[pair[0]] = pair[1]
	}
	_, err := scaler.Parse(scalers.Input{Metadata: all})
	for _, words := range mistakes {
		assert.ErrorContains(t, err, words)
	}
	assert.NotContains(t, err.Error(), "hunter2")

	for _, threshold := range []string{"NaN", "Inf", "-5", "1,5", "0.0001", "1e300"} {
		_, err := scaler.Parse(scalers.Input{Metadata: with(keys{"lagThreshold": threshold})})
		assert.Error(t, err, threshold)
	}
}

func TestWhoMaySetAKey(t *testing.T) {
	named := keys{"servers": "a:1", "serverIdentity": "true", "operation": "max"}
	for name, c := range map[string]struct {
		in    scalers.Input
		fault string
	}{
		"named":                      {scalers.Input{Named: named, Metadata: keys{"queue": "q", "database": "3"}}, ""},
		"override":                   {scalers.Input{Named: named, Metadata: keys{"queue": "q", "server": "b:1"}}, "servers: belongs"},
		"override a pinned key":      {scalers.Input{Named: named, Metadata: keys{"queue": "q", "operation": "sum"}}, "operation: belongs"},
		"add a connection key":       {scalers.Input{Named: named, Metadata: keys{"queue": "q", "tlsSkipVerify": "true"}}, "tlsSkipVerify: belongs"},
		"add one by authentication":  {scalers.Input{Named: named, Metadata: keys{"queue": "q"}, Auth: keys{"ca": "x"}}, "ca: belongs"},
		"authentication":             {scalers.Input{Metadata: with(nil), Auth: keys{"password": "p", "queue": "jobs", "other": "x"}}, ""},
		"authentication as an admin": {scalers.Input{Metadata: with(nil), Auth: keys{"serverIdentity": "true"}}, "only a named connection"},
	} {
		if _, err := scaler.Parse(c.in); c.fault == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.fault, name)
		}
	}
	assert.NoError(t, scaler.CheckConnection(named))
	assert.ErrorContains(t, scaler.CheckConnection(keys{"sever": "a:1"}), `did you mean "server"?`)
	assert.ErrorContains(t, scaler.CheckConnection(keys{"password": "p"}), "servers: required")
}

func TestSecretsStayHidden(t *testing.T) {
	const secret = `p@ss "word"/1`
	_, err := scaler.Parse(scalers.Input{Metadata: with(keys{"queue": "leak", "password": secret})})
	assert.EqualError(t, err, `cannot use "[hidden]"`)

	var log strings.Builder
	conn := connection{Password: secret}
	slog.New(slog.NewJSONHandler(&log, nil)).Info("", "conn", conn, "password", conn.Password)
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %s", conn, conn, conn, log.String()), "p@ss")

	redacted := scalers.Redact(fmt.Errorf("%w: amqp://u:p%%zz@x@h/v and ?p=p%%40ss+%%22word%%22%%2F1", scalers.ErrLogin), []scalers.Secret{secret})
	assert.EqualError(t, redacted, "login refused: amqp://u:[hidden]@h/v and ?p=[hidden]")
	assert.ErrorIs(t, redacted, scalers.ErrLogin)
}

func FuzzParse(f *testing.F) {
	for _, key := range scaler.Keys() {
		f.Add(key.Name, "1")
		f.Add(key.Name+"FromEnv", "a=b,,=\n")
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		parsed, err := scaler.Parse(scalers.Input{Metadata: with(keys{name: value})})
		if err != nil {
			assert.Less(t, len(err.Error()), 2000)
			assert.NotContains(t, err.Error(), "the scaler panicked")
			return
		}
		assert.Positive(t, parsed.Metrics[0].Target)
		assert.False(t, parsed.Connection.(connection).Identity)
	})
}

func TestNoPrivateValueIsQuotedWhateverItsKey(t *testing.T) {
	for _, key := range []string{"operation", "window", "exact", "lagThreshold", "database", "tls"} {
		for _, in := range []scalers.Input{
			{Metadata: with(keys{key + "FromEnv": "hunter2"})},
			{Metadata: with(nil), Auth: keys{key: "hunter2"}},
			{Metadata: keys{"queue": "jobs"}, Named: keys{"servers": "a:1", key + "FromEnv": "hunter2"}},
		} {
			_, err := scaler.Parse(in)
			require.ErrorContains(t, err, key+": ")
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
	parsed, err := scaler.Parse(scalers.Input{Metadata: keys{"serversFromEnv": "me:hunter2@a:1", "queue": "jobs", "operationFromEnv": "max"}})
	require.NoError(t, err)
	assert.EqualError(t, scalers.Redact(errors.New("max of jobs: lookup hunter2"), parsed.Secrets), "max of jobs: lookup [hidden]")
}

func TestMistakesNameTheirKeys(t *testing.T) {
	_, err := scaler.Parse(scalers.Input{Metadata: keys{"servers": "a:1", "window": "soon"}})
	var named []string
	for _, mistake := range scalers.Mistakes(err) {
		keyErr, ok := errors.AsType[*scalers.KeyError](mistake)
		require.True(t, ok)
		named = append(named, keyErr.Keys...)
	}
	assert.Equal(t, []string{"queue", "window"}, named)
	assert.EqualError(t, scalers.KeyErrorf("a,b,c", "clash").Also("d"), "a, b and c: clash")
}

func TestAKeyInBothTheTriggerAndItsAuthentication(t *testing.T) {
	authFirst := scaler.WithMigration(scalers.Migration{AuthFirst: []string{"servers"}})
	envFirst := scaler.WithMigration(scalers.Migration{EnvFirst: []string{"servers"}})
	for name, c := range map[string]struct {
		scaler    scalers.Scaler
		key, want string
	}{
		"the trigger's value wins":               {scaler, "servers", "own:1"},
		"unless the built-in prefers the other":  {authFirst, "servers", "auth:1"},
		"a variable loses":                       {scaler, "serversFromEnv", "auth:1"},
		"unless the built-in prefers a variable": {envFirst, "serversFromEnv", "own:1"},
	} {
		parsed, err := c.scaler.Parse(scalers.Input{Metadata: keys{"queue": "q", c.key: "own:1"}, Auth: keys{"servers": "auth:1"}})
		require.NoError(t, err, name)
		assert.Contains(t, fmt.Sprint(parsed.Connection), c.want, name)
	}
}
