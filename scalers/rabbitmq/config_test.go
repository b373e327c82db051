package rabbitmq

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func parse(k keys) (scalers.Parsed, error) {
	all := keys{"host": "http://broker", "queueName": "q"}
	maps.Copy(all, k)
	return scaler.Parse(scalers.Input{Metadata: all})
}

func TestAddresses(t *testing.T) {
	for text, want := range map[scalers.Secret][2]string{
		"http://h:15672":              {"http://h:15672", "/"},
		"http://h/":                   {"http://h", "/"},
		"http://h//":                  {"http://h", "/"},
		" HTTPS://u:p@h/%2F\n":        {"https://h", "/"},
		"http://h/a%20b/rabbit/v%2F1": {"http://h/a%20b/rabbit", "v/1"},
		"http://h/rabbit/":            {"http://h/rabbit", "/"},
		"amqp://[::1]:5673":           {"amqp://[::1]:5673", "/"},
		"amqps://h/a/b?heartbeat=9":   {"amqps://h", "a/b"},
		"amqp://u:p@ss@h//":           {"amqp://h", "/"},
	} {
		a, err := parseAddress(text)
		require.NoError(t, err, text.Reveal())
		assert.Equal(t, want, [2]string{a.base.String(), a.vhost}, text.Reveal())
	}
}

func TestWhereTheManagementAPIIsLookedFor(t *testing.T) {
	for host, want := range map[scalers.Secret][]string{
		"amqp://u:p@h/v":    {"http://h:15672", "https://h:15671"},
		"amqps://h":         {"https://h:15671", "https://h:443", "https://h:15672"},
		"amqps://h:5672":    {"https://h:15672"},
		"amqp://[::1]:5673": {"http://[::1]:15673"},
		"amqp://h:60000":    nil,
	} {
		at, err := parseAddress(host)
		require.NoError(t, err)
		assert.Equal(t, want, managementURLs(at), host.Reveal())
	}
}

func FuzzAddress(f *testing.F) {
	f.Add("https://u:p@h:1/a/b%2F")
	f.Add("amqp://h/v?auth_mechanism=external")
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := parseAddress(scalers.Secret(text)); err == nil {
			assert.NotEmpty(t, a.vhost)
			assert.NotEmpty(t, a.base.Hostname())
			assert.Nil(t, a.base.User)
		}
	})
}

func TestTargets(t *testing.T) {
	for want, k := range map[float64]keys{20: {}, 7: {"queueLength": "7"}, 0.5: {"mode": "MessageRate", "value": "0.5"}, 3: {"value": "3"}} {
		parsed, err := parse(k)
		require.NoError(t, err)
		assert.InDelta(t, want, parsed.Metrics[0].Target, 0)
		assert.Equal(t, k["mode"] == "", parsed.Rates)
	}
}

func TestThresholdsDoNotSplitClientsOrSamples(t *testing.T) {
	a, err := parse(keys{"useRegex": "true", "value": "1"})
	require.NoError(t, err)
	b, err := parse(keys{"useRegex": "true", "value": "2", "protocol": "http", "pageSize": "7"})
	require.NoError(t, err)
	assert.Equal(t, a.Connection, b.Connection)
	assert.Equal(t, a.Source, b.Source)
}

func TestMistakes(t *testing.T) {
	for _, c := range []struct {
		keys keys
		want string
	}{
		{keys{"host": "amqp://u:hunter2%zz@h"}, "not a valid URL"},
		{keys{"host": "amqp://u:12/hunter2@h"}, "not a valid URL"},
		{keys{"host": "amqp://u:12#hunter2@h"}, "not a valid URL"},
		{keys{"host": "u:hunter2@h:5672"}, "must start with"},
		{keys{"host": "amqp:///vhost"}, "names no host"},
		{keys{"host": "amqps://u:hunter2@h?cacertfile=x"}, "cacertfile names a file"},
		{keys{"host": "amqps://h?keyfile=x"}, "keyfile names a file"},
		{keys{"host": "amqp://h", "tls": "enable"}, "use amqps://"},
		{keys{"host": "amqp://h", "protocol": "http"}, "protocol: is http"},
		{keys{"host": "amqp://h", "useRegex": "true"}, "useRegex: needs"},
		{keys{"host": "amqp://h", "mode": "MessageRate", "value": "1"}, "mode: MessageRate needs"},
		{keys{"host": "amqp://h", "oauthTokenURI": "http://idp", "clientID": "app"}, "need the management API"},
		{keys{"host": "amqp://h", "amqpHost": "amqp://h"}, "amqpHost: is an amqp"},
		{keys{"amqpHost": "amqp://h/other"}, "another virtual host"},
		{keys{"managementHost": "http://u:hunter2@h"}, "beside an amqp"},
		{keys{"host": "amqp://h", "managementHost": "hunter2"}, "nor a URL"},
		{keys{"host": "amqp://h/a", "managementHost": "http://h/b"}, "another virtual host"},
		{keys{"host": "amqps://u:hunter2@h", "managementHost": "http://h"}, "without TLS"},
		{keys{"password": "hunter2"}, "give both or neither"},
		{keys{"host": "http://u:hunter2@h", "oauthTokenURI": "http://idp", "clientID": "app"}, "keep one"},
		{keys{"authModes": "oauth"}, "oauthTokenURI"},
		{keys{"workloadIdentityResource": "api://rabbit"}, "connectionRef"},
		{keys{"serverIdentity": "true"}, "only a named connection"},
		{keys{"mode": "MessageRate"}, "value: required"},
		{keys{"queueLength": "5", "value": "5"}, "keep one form"},
		{keys{"value": "0"}, "value: is 0"},
		{keys{"operation": "sum,max"}, "operation"},
		{keys{"queueName": "(a", "useRegex": "true"}, "not a regular expression"},
	} {
		_, err := parse(c.keys)
		require.ErrorContains(t, err, c.want, c.keys)
		assert.NotContains(t, err.Error(), "hunter2")
		for _, mistake := range scalers.Mistakes(err) {
			assert.ErrorAs(t, mistake, new(*scalers.KeyError), c.keys)
		}
	}
}
