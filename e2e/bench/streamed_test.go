package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// streamedFleet is idle external-push triggers on a server of their own.
type streamedFleet struct {
	server   *harness.Server
	client   *harness.Client
	metadata func(i int) map[string]string
	streams  []<-chan harness.Activity
	cancel   func()
}

// startStreamedFleet returns once every trigger has said that it is inactive.
func startStreamedFleet(b *testing.B, size int, metadata func(i int) map[string]string, flags ...string) *streamedFleet {
	f := &streamedFleet{server: harness.Serve(b, flags...), metadata: metadata}
	f.client = harness.Dial(b, f.server.Addr)
	var ctx context.Context
	ctx, f.cancel = context.WithCancel(b.Context())
	for i := range size {
		f.streams = append(f.streams, f.client.Stream(ctx, harness.Ref(fmt.Sprint("object-", i), metadata(i))))
	}
	for i := range size {
		f.client.AwaitValue(b, harness.Ref(fmt.Sprint("object-", i), metadata(i)), 0)
	}
	return f
}

func (f *streamedFleet) stop() {
	f.cancel()
	f.server.Kill()
}

func (f *streamedFleet) evaluate(ctx context.Context, i int) (harness.Answer, error) {
	return f.client.Evaluate(ctx, harness.Ref(fmt.Sprint("object-", i), f.metadata(i)))
}

// evaluateIdle evaluates size triggers once each, spread over period. All must be idle.
func evaluateIdle(b *testing.B, size int, period time.Duration, evaluate func(context.Context, int) (harness.Answer, error)) {
	start := time.Now()
	for i := range size {
		answer, err := evaluate(b.Context(), i)
		require.NoError(b, err)
		require.Zero(b, answer.Value)
		time.Sleep(time.Until(start.Add(period * time.Duration(i+1) / time.Duration(size))))
	}
}

// wakes sends a first message to n triggers at random moments of period, and times each push.
func (f *streamedFleet) wakes(b *testing.B, n int, period time.Duration, send func(i int)) []time.Duration {
	random, start := rand.New(rand.NewPCG(1, 2)), time.Now()
	chosen, sent := random.Perm(len(f.streams))[:n], make([]time.Time, n)
	for turn, i := range chosen {
		slot := period / time.Duration(n)
		time.Sleep(time.Until(start.Add(slot*time.Duration(turn) + time.Duration(random.Int64N(int64(slot))))))
		sent[turn] = time.Now()
		send(i)
	}
	delays := make([]time.Duration, n)
	for turn, i := range chosen {
		delays[turn] = harness.AwaitWake(b, f.streams[i]).Sub(sent[turn])
	}
	return delays
}
