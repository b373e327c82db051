package scalertest

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Run checks that the harness's scaler keeps the contract.
func Run(t *testing.T, h Harness) {
	t.Run("counts and takes nothing", h.counts)
	t.Run("concurrent reads", h.concurrentReads)
	t.Run("one client serves many queues", h.sharedClient)
	t.Run("unknown key", h.unknownKey)
	t.Run("spaces around values", h.spaces)
	t.Run("notify", h.notify)
	t.Run("read during and after close", h.closed)
	t.Run("broker down", func(t *testing.T) { h.failsAt(t, closedPort(t)) })
	t.Run("broker silent", func(t *testing.T) { h.failsAt(t, listen(t, "")) })
	t.Run("broker babbles", func(t *testing.T) { h.failsAt(t, listen(t, "\x00\x00\x00\x04what\r\n\r\n")) })
	if h.Missing != nil {
		t.Run("missing queue", h.missing)
	}
	if h.BadLogin != nil {
		t.Run("refused login", h.badLogin)
	}
	t.Run("a secret in the wrong key", h.misplacedSecret)
	t.Run("polls further apart than the idle timeout", h.rarePolls)
	t.Run("the largest reply", h.largestReply)
	t.Run("500 ms away", h.distant)
	t.Run("300 slow sources beside a quick one", h.slowNeighbours)
}

func awaitBacklog(t *testing.T, p *Probe, want float64) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		last, err := p.Read()
		require.NoError(c, err)
		require.InDelta(c, want, last.Sample.Backlog(), 0)
	}, patience, 50*time.Millisecond)
}

func (h Harness) counts(t *testing.T) {
	queue := h.NewQueue(t)
	p := NewProbe(t, h.Scaler, queue.Keys)
	awaitBacklog(t, p, 0)
	queue.Add(t, 7)
	awaitBacklog(t, p, 7)
	if p.Parsed.Rates && !h.NoTotals {
		// A broker's statistics may come later than its length.
		assert.Eventually(t, func() bool {
			answer, err := p.Read()
			return err == nil && (answer.Sample.Arrived.Known || answer.Sample.Finished.Known || answer.Sample.ArrivalRate.Known)
		}, patience, 50*time.Millisecond, "the trigger promises rates, so its samples need a total or a rate")
	}
	awaitBacklog(t, NewProbe(t, h.Scaler, queue.Keys), 7)
	assert.True(t, p.MustRead().Active)
	assert.NotEmpty(t, p.Parsed.Source.String())
}

func (h Harness) concurrentReads(t *testing.T) {
	queue := h.NewQueue(t)
	queue.Add(t, 3)
	p := NewProbe(t, h.Scaler, queue.Keys)
	awaitBacklog(t, p, 3)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			sample, err := p.client.Read(ctx, p.Parsed.Source)
			assert.NoError(t, err)
			assert.InDelta(t, 3, sample.Backlog(), 0)
		})
	}
	readers.Wait()
}

// sharedClient reads several queues through one client, a missing one among them.
func (h Harness) sharedClient(t *testing.T) {
	var sources []scalers.Source
	var p *Probe
	for n := range 3 {
		queue := h.NewQueue(t)
		queue.Add(t, n+1)
		previous := p
		p = NewProbe(t, h.Scaler, queue.Keys)
		awaitBacklog(t, p, float64(n+1))
		if previous != nil {
			require.Equal(t, previous.Parsed.Connection, p.Parsed.Connection, "the queue's name must not be in the Connection")
		}
		sources = append(sources, p.Parsed.Source)
	}
	if h.Missing != nil {
		sources = append(sources, NewProbe(t, h.Scaler, h.Missing(t)).Parsed.Source)
	}

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	backlogs, errs := make([]float64, len(sources)), make([]error, len(sources))
	deliver := func(i int, s scalers.Sample, err error) { backlogs[i], errs[i] = s.Backlog(), err }
	if batcher, ok := p.client.(scalers.Batcher); ok {
		batcher.ReadBatch(ctx, sources, deliver)
	} else {
		for i, source := range sources {
			sample, err := p.client.Read(ctx, source)
			deliver(i, sample, err)
		}
	}
	require.NoError(t, errors.Join(errs[:3]...))
	assert.Equal(t, []float64{1, 2, 3}, backlogs[:3])
	if h.Missing != nil {
		assert.Error(t, errs[3])
	}
}

func (h Harness) unknownKey(t *testing.T) {
	keys := h.At("127.0.0.1:1")
	keys["noSuchKey"] = "1"
	_, err := h.Scaler.Parse(scalers.Input{Metadata: keys})
	assert.ErrorContains(t, err, "noSuchKey")
}

// spaces types each key as it comes from a Secret, through KEDA's FromEnv.
func (h Harness) spaces(t *testing.T) {
	queue := h.NewQueue(t)
	queue.Add(t, 2)
	typed := map[string]string{}
	for name, value := range queue.Keys {
		typed[strings.TrimSuffix(name, scalers.FromEnv)+scalers.FromEnv] = value + "\n"
	}
	awaitBacklog(t, NewProbe(t, h.Scaler, typed), 2)
}

func (h Harness) notify(t *testing.T) {
	queue := h.NewQueue(t)
	p := NewProbe(t, h.Scaler, queue.Keys)
	awaitBacklog(t, p, 0)
	woken := make(chan struct{}, 1)
	wake := func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	lost := make(chan error, 1)
	stop, err := scalers.StartPush(p.client, p.Parsed.Source, wake, func(err error) {
		select {
		case lost <- err:
		default:
		}
	})
	if err == nil {
		defer stop()
	}
	require.False(t, h.Pushes && err != nil, "the harness promises push, but: %v", err)
	queue.Add(t, 1)
	if err != nil {
		awaitBacklog(t, p, 1)
		return
	}
	// Only a wake leads to a read, and one of those reads must find the message.
	for deadline := time.After(patience); ; {
		select {
		case err := <-lost:
			require.False(t, h.Pushes, "the harness promises push, but it was lost: %v", err)
			awaitBacklog(t, p, 1)
			return
		case <-woken:
			if p.MustRead().Sample.Backlog() == 1 {
				return
			}
		case <-deadline:
			t.Fatal("no wake came after the message could be read")
		}
	}
}

func (h Harness) closed(t *testing.T) {
	queue := h.NewQueue(t)
	queue.Add(t, 4)
	p := NewProbe(t, h.Scaler, queue.Keys)
	awaitBacklog(t, p, 4)
	client := p.client
	read := func() {
		ctx, cancel := context.WithTimeout(t.Context(), scalers.DefaultTimeout)
		defer cancel()
		if sample, err := client.Read(ctx, p.Parsed.Source); err == nil {
			assert.InDelta(t, 4, sample.Backlog(), 0, "a closing client gives the truth or an error")
		}
	}
	var during sync.WaitGroup
	during.Go(read)
	p.close()
	during.Wait()
	read()
}

func (h Harness) missing(t *testing.T) {
	p := NewProbe(t, h.Scaler, h.Missing(t))
	for range 2 { // the first read must not have made it
		_, err := p.Read()
		require.Error(t, err)
		assert.NotErrorIs(t, err, scalers.ErrLogin)
		assert.NotErrorIs(t, err, scalers.ErrDisconnected, "one missing queue must not cost the others their client")
	}
}

func (h Harness) badLogin(t *testing.T) {
	p := NewProbe(t, h.Scaler, h.BadLogin(t))
	_, err := p.Read()
	require.ErrorIs(t, err, scalers.ErrLogin)
	for _, secret := range p.Parsed.Secrets {
		assert.NotContains(t, err.Error(), secret.Reveal())
		assert.NotContains(t, p.Parsed.Source.String(), secret.Reveal())
	}
}

// failsAt checks that a broken broker is an error, and does not outlast the context.
func (h Harness) failsAt(t *testing.T, address string) {
	p := NewProbe(t, h.Scaler, h.At(address))
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, err := p.sample(ctx)
		result <- err
	}()
	select {
	case err := <-result:
		require.Error(t, err, "unknown is never zero")
		assert.NotErrorIs(t, err, scalers.ErrLogin, "an outage must not get the long back-off of a refused login")
	case <-time.After(scalers.DefaultTimeout - time.Second): // sooner than a plugin's own timeout is likely to be
		t.Fatal("the read outlasted its context")
	}
}

func closedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

// listen serves connections that get the greeting and nothing more.
func listen(t *testing.T, greeting string) string {
	return serve(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, greeting)
		_, _ = io.Copy(io.Discard, conn)
	})
}
