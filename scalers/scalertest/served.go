package scalertest

import (
	"bytes"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// served is a scaler inside the server's core, with its sharing, deadlines and back-off.
type served struct {
	*triggers.Registry
	t      *testing.T
	scaler scalers.Scaler
	log    *lockedBuffer
}

func (h Harness) serve(t *testing.T, idleTimeout time.Duration) served {
	var limits triggers.Limits
	require.NoError(t, kong.ApplyDefaults(&limits))
	limits.IdleTimeout = idleTimeout
	s := served{t: t, scaler: h.Scaler, log: &lockedBuffer{}}
	log := slog.New(slog.NewTextHandler(s.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	var err error
	s.Registry, err = triggers.New([]scalers.Scaler{h.Scaler}, triggers.Access{}, limits, log, prometheus.NewRegistry())
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// ref makes a trigger of keys, with further names and values.
func (s served) ref(keys map[string]string, more ...string) triggers.Ref {
	metadata := maps.Clone(keys)
	metadata["scalerType"] = s.scaler.Type()
	for i := 0; i < len(more); i += 2 {
		metadata[more[i]] = more[i+1]
	}
	return triggers.Ref{Namespace: "conformance", Name: "worker", Metadata: metadata}
}

// poll asks as KEDA does, which repeats a failed call once, and returns the sample behind the answer.
func (s served) poll(ref triggers.Ref) (scalers.Sample, error) {
	if _, err := s.Measure(s.t.Context(), ref); err != nil {
		if _, err = s.Measure(s.t.Context(), ref); err != nil {
			return scalers.Sample{}, err
		}
	}
	status, err := s.Explain(s.t.Context(), ref)
	if status.Sample == nil {
		return scalers.Sample{}, errors.Join(err, status.Err)
	}
	return *status.Sample, nil
}

// await polls until the backlog is want.
func (s served) await(ref triggers.Ref, want float64) (sample scalers.Sample) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		var err error
		sample, err = s.poll(ref)
		require.NoError(c, err)
		require.InDelta(c, want, sample.Backlog(), 0)
	}, 2*patience, 200*time.Millisecond)
	return sample
}

// steady requires that every poll is answered, until several samples have been taken.
func (s served) steady(ref triggers.Ref, want float64, length time.Duration) {
	s.t.Helper()
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(250 * time.Millisecond) {
		sample, err := s.poll(ref)
		require.NoError(s.t, err)
		require.InDelta(s.t, want, sample.Backlog(), 0)
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
