// Package kafka runs the Kafka scaler against a real Apache Kafka.
package kafka

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

const (
	password      = "s3cret"
	loginLifetime = 4 * time.Second
)

func TestApacheKafka(t *testing.T) {
	kdc := startKDC(t)
	taps := map[harness.Listener]*kafkatest.Tap{"DISTANT": {}, "FAR": {}, "DRAIN": {}, "QUOTA": {}, "EXPIRING": {}}
	options := harness.KafkaOptions{
		Users: map[string]string{"scaler": password, "observer": password, "throttled": password}, ACLs: true,
		Properties: map[string]string{
			"auto.create.topics.enable":                                      "true",
			"listener.name.expiring.scram-sha-512.connections.max.reauth.ms": fmt.Sprint(loginLifetime.Milliseconds()),
		},
		Extra: slices.Collect(maps.Keys(taps)),
		Advertise: func(listener harness.Listener, addr string) string {
			if tap := taps[listener]; tap != nil {
				return tap.Front(t, addr)
			}
			return addr
		},
	}
	kdc.admit(&options)
	broker := harness.StartKafka(t, options)
	// These are the permissions that the manual asks for, and no more.
	for _, user := range []string{"User:scaler", "User:CN=scaler", "User:observer", "User:throttled"} {
		allow(t, broker, kadm.NewACLs().Allow(user).Topics("*").Groups("*").Operations(kadm.OpDescribe))
		if user != "User:observer" {
			allow(t, broker, kadm.NewACLs().Allow(user).Clusters().Operations(kadm.OpDescribe))
			allow(t, broker, kadm.NewACLs().Allow(user).Topics("*").Operations(kadm.OpRead, kadm.OpDescribeConfigs))
		}
	}
	secure := kafkatest.Cluster{Client: broker.Client, Keys: map[string]string{
		"bootstrapServers": broker.Bootstrap(harness.SASLTLS), "tls": "enable", "ca": broker.CA.CertPEM,
		"sasl": "scram_sha512", "username": "scaler", "password": password,
	}}
	tapped := func(listener harness.Listener) kafkatest.Cluster {
		keys := maps.Clone(secure.Keys)
		keys["bootstrapServers"] = broker.Bootstrap(listener)
		return kafkatest.Cluster{Client: broker.Client, Keys: keys}
	}
	plain := kafkatest.Cluster{Client: broker.Client, Keys: map[string]string{"bootstrapServers": broker.Bootstrap(harness.Plaintext)}}
	three := secure.NewFixture(t, 1)
	three.Produce(3)
	three.Commit(0)
	three.Probe().AwaitBacklog(3) // the last permission has taken effect

	conformance := plain.Harness()
	conformance.Distant = tapped("DISTANT").Distant(taps["DISTANT"])
	tests := map[string]func(*testing.T){
		"cases over SCRAM and TLS": func(t *testing.T) { kafkatest.Run(t, secure) },
		"no Read permission":       func(t *testing.T) { kafkatest.WithoutRead(t, secure, "username", "observer") },
		"conformance":              func(t *testing.T) { scalertest.Run(t, conformance) },
		"logins":                   func(t *testing.T) { logins(t, broker, secure) },
		"Kerberos":                 func(t *testing.T) { kdc.logins(t, broker, plain) },
		"no topic is created":      func(t *testing.T) { noTopicIsCreated(t, plain) },
		"push through the server":  func(t *testing.T) { push(t, plain) },
		"far away":                 func(t *testing.T) { kafkatest.FarAway(t, tapped("FAR"), taps["FAR"]) },
		"slow drain":               func(t *testing.T) { kafkatest.SlowDrain(t, tapped("DRAIN"), taps["DRAIN"], 4000) },
		"quota":                    func(t *testing.T) { quota(t, broker, tapped("QUOTA"), taps["QUOTA"]) },
		"logins that expire":       func(t *testing.T) { kafkatest.Reauthentication(t, tapped("EXPIRING"), taps["EXPIRING"], loginLifetime) },
	}
	if !harness.Oldest() {
		tests["new groups"] = func(t *testing.T) { kafkatest.RunNewGroups(t, secure) }
		tests["a share group that has not started"] = func(t *testing.T) { kafkatest.ShareGroupThatHasNotStarted(t, secure) }
		tests["Streams group"] = func(t *testing.T) { streamsGroup(t, secure) }
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func allow(t *testing.T, broker *harness.Kafka, acls *kadm.ACLBuilder) {
	results, err := broker.Admin.CreateACLs(t.Context(), acls.ResourcePatternType(kadm.ACLPatternLiteral))
	for _, result := range results {
		err = errors.Join(err, result.Err)
	}
	require.NoError(t, err)
}

func logins(t *testing.T, broker *harness.Kafka, c kafkatest.Cluster) {
	f := c.NewFixture(t, 1)
	f.Produce(3)
	f.Commit(0)
	for _, mechanism := range []string{"plaintext", "scram_sha256", "scram_sha512"} {
		f.Probe("sasl", mechanism).AwaitBacklog(3)
		assert.ErrorIs(t, f.Probe("sasl", mechanism, "password", "wrong").AwaitError("login refused"), scalers.ErrLogin)
	}
	require.Error(t, f.Probe("sasl", "none").AwaitError("sasl"))
	require.Error(t, f.Probe("tls", "disable").AwaitError("tls"))

	certificate := broker.CA.Issue(t, "scaler")
	f.Probe("bootstrapServers", broker.Bootstrap(harness.MutualTLS), "sasl", "none",
		"cert", certificate.CertPEM, "key", certificate.KeyPEM).AwaitBacklog(3)

	// The broker takes unsigned tokens, and checks their expiry.
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		expiry := time.Now().Add(time.Hour)
		if r.URL.Path == "/expired" {
			expiry = time.Now().Add(-time.Hour)
		}
		encode := base64.RawURLEncoding.EncodeToString
		claims := fmt.Appendf(nil, `{"sub":"scaler","exp":%d}`, expiry.Unix())
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":"%s.%s.","expires_in":3600}`, encode([]byte(`{"alg":"none"}`)), encode(claims))
	}))
	t.Cleanup(issuer.Close)
	f.Probe("sasl", "oauthbearer", "oauthTokenEndpointUri", issuer.URL, "oauthExtensions", "pool=a").AwaitBacklog(3)
	assert.ErrorIs(t, f.Probe("sasl", "oauthbearer", "oauthTokenEndpointUri", issuer.URL+"/expired").AwaitError("login refused"), scalers.ErrLogin)
}

// noTopicIsCreated uses a login that could create one, on a broker that would.
func noTopicIsCreated(t *testing.T, c kafkatest.Cluster) {
	f := c.NewFixture(t, 0)
	p := f.Probe()
	require.Error(t, p.AwaitError("does not exist"))
	harness.Holds(t, 3*time.Second, "the topic to stay missing", func() error {
		if _, err := p.Read(); err == nil {
			return errors.New("it can be read")
		}
		return nil
	})
}

// push samples every ten minutes, so only a wake can tell of the record.
func push(t *testing.T, c kafkatest.Cluster) {
	client := harness.Dial(t, harness.Serve(t).Addr)
	var fixtures []*kafkatest.Fixture
	var streams []<-chan harness.Activity
	for range 4 {
		f := c.NewFixture(t, 2)
		f.Commit(0, 0)
		ref := harness.Ref(f.Group, f.Keys("scalerType", "kafka", "sampleInterval", "10m"))
		client.AwaitValue(t, ref, 0)
		stream := client.IdleStream(t.Context(), t, ref)
		fixtures, streams = append(fixtures, f), append(streams, stream)
	}
	for _, i := range []int{3, 0, 2, 1} {
		fixtures[i].Produce(0, 1)
		harness.AwaitWake(t, streams[i])
	}
}
