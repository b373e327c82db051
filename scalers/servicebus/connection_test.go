package servicebus

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/proxytest"
	fake "github.com/backlog-scaler/backlog-scaler/scalers/servicebus/servicebustest"
)

func TestConnectionStrings(t *testing.T) {
	n := fake.New(t)
	n.Set("jobs", fake.Entity{Active: 3})
	read := func(connectionString string) error {
		_, err := probe(t, n, keys{"queueName": "jobs", "connectionFromEnv": connectionString}).Read()
		return err
	}
	good := n.ConnectionString()
	assert.NoError(t, read(" "+strings.ReplaceAll(good, ";", "; ")+"; \r\n"))
	assert.NoError(t, read(good+";EntityPath=mail"), "a namespace's key works beyond its EntityPath")

	err := read(strings.Replace(good, "=manage", "=listen", 1))
	assert.ErrorContains(t, err, "claims required")
	assert.NotErrorIs(t, err, scalers.ErrLogin)

	assert.ErrorIs(t, read("Endpoint=sb://"+n.Host+";SharedAccessSignature=SharedAccessSignature sr=x&sig=y&se=1&skn=manage"), scalers.ErrLogin)

	otherKey := strings.Replace(good, fake.Key, "b3RoZXI=", 1)
	assert.ErrorIs(t, read(otherKey+";EntityPath=Jobs"), scalers.ErrLogin)
	err = read(otherKey + ";EntityPath=mail")
	assert.ErrorContains(t, err, "names another entity")
	assert.NotErrorIs(t, err, scalers.ErrLogin, "the triggers on mail share this client, and must go on")
}

// withServerIdentity connects as the server, with entra as the only login service.
func withServerIdentity(t *testing.T, n *fake.Namespace, entra http.HandlerFunc) (scalers.Client, scalers.Source) {
	authority := httptest.NewServer(entra)
	t.Cleanup(authority.Close)
	file := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(file, []byte("assertion"), 0o600))
	for name, value := range (keys{
		"AZURE_AUTHORITY_HOST": authority.URL, "AZURE_TENANT_ID": "home", "AZURE_CLIENT_ID": "server", "AZURE_FEDERATED_TOKEN_FILE": file,
	}) {
		t.Setenv(name, value)
	}
	parsed, err := Scalers()[0].Parse(scalers.Input{Metadata: jobs, Named: keys{"serverIdentity": "true", "namespace": n.Host, "ca": n.CA}})
	require.NoError(t, err)
	c, err := parsed.Connection.Connect(t.Context(), nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c, parsed.Source
}

func TestWorkloadIdentity(t *testing.T) {
	n := fake.New(t)
	n.Set("jobs", fake.Entity{Active: 3})
	var logins atomic.Int32
	c, source := withServerIdentity(t, n, func(w http.ResponseWriter, r *http.Request) {
		logins.Add(1)
		assert.Equal(t, "https://servicebus.azure.net//.default", r.FormValue("scope"))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, fake.Token)
	})
	for range 3 {
		sample, err := c.Read(t.Context(), source)
		require.NoError(t, err)
		assert.InDelta(t, 3, sample.Backlog(), 0)
	}
	assert.EqualValues(t, 1, logins.Load())
}

func TestServiceBusIsReachedThroughTheProxy(t *testing.T) {
	n := fake.New(t)
	n.Set("jobs", fake.Entity{Active: 3})
	proxied := strings.Replace(n.ConnectionString(), n.Host, proxytest.Start(t).Tunnel("bus", n.Host), 1)
	assert.InDelta(t, 3, probe(t, n, keys{"queueName": "jobs", "connectionFromEnv": proxied, "tlsSkipVerify": "true"}).MustRead().Value, 0)
}

func TestASilentLoginServiceDoesNotHoldARead(t *testing.T) {
	c, source := withServerIdentity(t, fake.New(t), func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := c.Read(ctx, source)
	assert.ErrorContains(t, err, "waiting for an access token")
}

func TestTheNamespacesHost(t *testing.T) {
	for want, named := range map[string]keys{
		"shop.servicebus.windows.net":       {"namespace": "shop"},
		"shop.servicebus.chinacloudapi.cn":  {"namespace": "shop", "cloud": "azurechinacloud"},
		"shop.servicebus.usgovcloudapi.net": {"namespace": "shop.servicebus.usgovcloudapi.net"},
		"shop.bus.example":                  {"namespace": "shop", "cloud": "Private", "endpointSuffix": "bus.example"},
	} {
		named["serverIdentity"] = "true"
		parsed, err := Scalers()[0].Parse(scalers.Input{Metadata: jobs, Named: named})
		require.NoError(t, err)
		host, err := parsed.Connection.(connection).host()
		require.NoError(t, err)
		assert.Equal(t, want, host)
	}
}

func TestWrongKeys(t *testing.T) {
	const good = "Endpoint=sb://shop.example/;SharedAccessKeyName=rule;SharedAccessKey=the-secret-key"
	parse := func(more keys) error {
		all := keys{"connectionFromEnv": good, "queueName": "jobs"}
		maps.Copy(all, more)
		_, err := Scalers()[0].Parse(scalers.Input{Metadata: all})
		return err
	}
	require.NoError(t, parse(keys{"namespace": "Shop"}))
	for want, more := range map[string]keys{
		`operation: "sum,max" is not one of`:    {"operation": "sum,max"},
		"messageCount: is 0":                    {"messageCount": "0"},
		"give either queueName":                 {"topicName": "events"},
		"or topicName with subscriptionName":    {"queueName": "", "topicName": "events"},
		"needs useRegex":                        {"queueName": "jobs-.*"},
		`"jobs?a=b" is not a Service Bus name`:  {"queueName": "jobs?a=b"},
		`"a/../b" is not a Service Bus name`:    {"queueName": "a/../b"},
		`"$Resources/Queues" is not`:            {"queueName": "$Resources/Queues"},
		`"a$b/../c" is not`:                     {"queueName": "", "topicName": "events", "subscriptionName": "a$b/../c"},
		`topicName: "ev.*" is not`:              {"queueName": "", "topicName": "ev.*", "subscriptionName": ".*", "useRegex": "true"},
		"queueName: error parsing regexp":       {"queueName": "jobs(", "useRegex": "true"},
		"connection: must look like":            {"connectionFromEnv": "SharedAccessKey=the-secret-key"},
		"connection: give a connection string":  {"connectionFromEnv": "", "namespace": "shop"},
		"connection: conflicts":                 {"azureClientID": "app"},
		"azureClientSecret: give all three":     {"connectionFromEnv": "", "namespace": "shop", "azureClientID": "server"},
		"namespace: must be":                    {"connectionFromEnv": "", "namespace": "a/b", "azureClientID": "app"},
		"namespace: is not the one":             {"namespace": "sho"},
		"serverIdentity: uses the server's own": {"connectionFromEnv": "", "namespace": "shop", "serverIdentity": "true"},
		"tls: is disable":                       {"tls": "disable"},
	} {
		err := parse(more)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "the-secret-key")
	}
}
