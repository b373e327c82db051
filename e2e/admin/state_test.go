package admin

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/learned"
)

// testState has two stores write 10,000 triggers at once, with the pod's rights.
func (s site) testState(t *testing.T) {
	const triggers, prefix = 10_000, releaseName + "-state"
	require.Contains(t, s.pod(t).Containers[0].Args, "--state-configmaps="+releaseNamespace+"/"+prefix)
	assert.Zero(t, s.Metric(t, "backlog_scaler_state_failing"))
	client, err := kube.NewClient(s.kubeconfig)
	require.NoError(t, err)
	open := func() *learned.Store {
		return learned.New(t.Context(), kube.ConfigMaps{Client: client, Namespace: releaseNamespace, Prefix: prefix}, slog.New(slog.NewTextHandler(t.Output(), nil)))
	}
	key := func(i int) learned.Key { return learned.KeyOf("owner", strconv.Itoa(i), "kafka", "orders") }

	stopped, stop := context.WithCancel(t.Context())
	stop()
	var servers sync.WaitGroup
	for first, store := range []*learned.Store{open(), open()} {
		for i := first; i < triggers; i += 2 {
			store.Put(key(i), estimate.State{Rate: float64(1 + i%100), Spread: 0.05, Measured: true, At: time.Now()})
		}
		servers.Go(func() { store.Run(stopped) })
	}
	servers.Wait()

	s.upgrade(t, "logLevel: info")
	harness.Eventually(t, "the state after an upgrade", func() error {
		restarted := open()
		for i := range triggers {
			if rate := restarted.Get(key(i)).Rate; rate != float64(1+i%100) {
				return fmt.Errorf("trigger %d has a rate of %v", i, rate)
			}
		}
		return nil
	})
}
