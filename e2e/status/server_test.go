// Package status_test checks the status page in a real browser, and the dashboard
// and alert rules on a real Prometheus. The server's broker is in memory.
package status_test

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
	"github.com/backlog-scaler/backlog-scaler/server"
)

func serve(t *testing.T, config server.Config) (admin string, client *harness.Client) {
	config.Listen, config.AdminListen, config.IdleTimeout = "127.0.0.1:0", "127.0.0.1:0", time.Hour
	s, err := server.New(config, slog.New(slog.DiscardHandler), memq.Scaler().WithDetails(slices.Concat(pagecache.Details, tiers.Details)...))
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, s.Serve(ctx)) })
	t.Cleanup(func() {
		stop()
		serving.Wait()
	})
	return s.AdminAddr(), harness.Dial(t, s.Addr())
}

// behindTheCache is a Kafka group with a quarter of its lag on disk.
var behindTheCache = scalers.Sample{
	Waiting:    400,
	OldestAge:  scalers.Known(90 * time.Second),
	Partitions: []scalers.Partition{{Name: "orders/0", Backlog: 150}, {Name: "orders/1", Backlog: 250}},
	Findings: pagecache.Split{
		Origin: pagecache.FromModel, Degraded: "the agent does not answer",
		TailLag: 300, DiskLag: 100, DiskBytes: 5 << 20, TimeToEviction: scalers.Known(time.Duration(0)),
	}.Findings(),
}
