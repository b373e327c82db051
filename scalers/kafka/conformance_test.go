package kafka_test

import (
	"crypto/rand"
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// startSecureFake starts brokers that take TLS and SCRAM, behind the tap unless that is nil.
func startSecureFake(t *testing.T, tap *kafkatest.Tap, options ...kfake.Opt) *kafkatest.Fake {
	ca := testcert.NewCA(t)
	c := kafkatest.StartFakeBehind(t, tap, append(options, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "scaler", "s3cret"),
		kfake.TLS(&tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "kafka").Pair}}))...)
	c.ClientTLS = &tls.Config{RootCAs: ca.Pool()}
	c.ClientOptions = []kgo.Opt{kgo.SASL(scram.Auth{User: "scaler", Pass: "s3cret"}.AsSha512Mechanism())}
	c.Keys["tls"], c.Keys["ca"] = "enable", ca.CertPEM
	c.Keys["sasl"], c.Keys["username"], c.Keys["password"] = "scram_sha512", "scaler", "s3cret"
	return c
}

func TestConformance(t *testing.T) {
	t.Parallel()
	c, tap := startSecureFake(t, nil), &kafkatest.Tap{}
	h := c.Harness()
	h.Distant = startSecureFake(t, tap).Distant(tap)
	h.Flood = func(t *testing.T) map[string]string { return flood(t).Keys() }
	h.BadLogin = func(t *testing.T) map[string]string { return c.NewFixture(t, 0).Keys("password", "not-the-password") }
	scalertest.Run(t, h)
}

func TestCases(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t, kfake.AllowAutoTopicCreation())
	kafkatest.Run(t, c.Cluster)
	kafkatest.RunNewGroups(t, c.Cluster)
}

// Kafka 2.1 has no topic ids, flexible requests, batched groups or permissions in metadata.
func TestOldBroker(t *testing.T) {
	t.Parallel()
	c := kafkatest.StartFake(t, kfake.MaxVersions(kversion.V2_1_0()))
	kafkatest.RunStates(t, c.Cluster)
}

// One broker is silent, and leads the slow backlogs. The others do not need it.
func TestConformanceOfAnOldClusterWithASilentBroker(t *testing.T) {
	t.Parallel()
	const silent = 2
	c := kafkatest.StartFake(t, kfake.MaxVersions(kversion.V2_1_0()))
	c.SetFault(silent, kafkatest.Silent)
	ledBy := func(t *testing.T, node int32) *kafkatest.Fixture {
		f := c.NewFixture(t, 1)
		require.NoError(t, c.Brokers.MoveTopicPartition(f.Topic, 0, node))
		for c.Brokers.CoordinatorFor(f.Group) == silent {
			f.Group += "-"
		}
		f.Commit(0)
		return f
	}
	h, slow := c.Harness(), ledBy(t, silent)
	h.NewQueue = func(t *testing.T) scalertest.Queue {
		f := ledBy(t, 0)
		return scalertest.Queue{Keys: f.Keys(), Add: func(_ *testing.T, n int) { f.Produce(n) }}
	}
	h.Slow = func(*testing.T) map[string]string { return slow.Keys("consumerGroup", rand.Text()) }
	tap := &kafkatest.Tap{}
	h.Distant = kafkatest.StartFakeBehind(t, tap, kfake.MaxVersions(kversion.V2_1_0())).Distant(tap)
	scalertest.Run(t, h)
}
