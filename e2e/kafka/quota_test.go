package kafka

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
)

// quota allows 1 KiB a second, so the one batch that a first sample fetches has the
// broker mute that socket for minutes.
func quota(t *testing.T, broker *harness.Kafka, c kafkatest.Cluster, tap *kafkatest.Tap) {
	results, err := broker.Admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("throttled")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 1024}},
	}})
	require.NoError(t, err)
	require.NoError(t, results[0].Err)
	f := c.NewFixture(t, 1)
	f.ProduceKiB(1, 900)
	f.Commit(0)

	// A throttled scan leaves its socket alone, so the read after it opens a second.
	var p kafkatest.Probe
	kafkatest.Eventually(t, func() error {
		before := tap.Opened.Load()
		p = f.Probe("username", "throttled")
		p.AwaitBacklog(900)
		p.AwaitBacklog(900)
		if tap.Opened.Load()-before < 2 {
			return errors.New("the quota has not taken effect")
		}
		return nil
	})
	client, err := p.Client(t.Context())
	require.NoError(t, err)
	opened := tap.Opened.Load()
	for range 10 {
		ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
		sample, err := client.Read(ctx, p.Parsed.Source)
		cancel()
		require.NoError(t, err)
		require.InDelta(t, 900, sample.Backlog(), 0)
		time.Sleep(500 * time.Millisecond)
	}
	assert.Equal(t, opened, tap.Opened.Load(), "no new socket may get round the throttle")
}
