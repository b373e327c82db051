package nats

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// pushTerm is how long until a subscriber looks again at its subjects and permissions.
	pushTerm = 5 * time.Minute
	// storeTime is the longest wait between checks for a message that was seen
	// on its way to the stream.
	storeTime = 512 * time.Millisecond
	// rest is the least time between two subscriptions, so that a busy subject
	// sends us a few messages a second and not all of them.
	rest = 250 * time.Millisecond
)

// Push implements scalers.Pusher.
func (c *client) Push(from scalers.Source, wake func(), lost func(error)) (stop func(), err error) {
	ctx, stop := context.WithCancel(c.link.life)
	w := &subscriber{client: c, source: from.(*source), wake: wake}
	go func() {
		for ctx.Err() == nil {
			term, cancel := context.WithTimeout(ctx, pushTerm)
			if err := scalers.Guard(func() error { return w.push(term) }); term.Err() == nil {
				lost(fmt.Errorf("%w: %w", scalers.ErrNoPush, err))
				stop()
			}
			cancel()
		}
		if c.link.life.Err() != nil {
			wake() // the read that follows fails, and makes the server connect again
		}
	}()
	return stop, nil
}

// A subscriber waits for work on one idle consumer. A plain subscription gets a copy
// of what is published, and takes nothing from the stream.
type subscriber struct {
	*client
	source *source
	wake   func()
}

// push returns when ctx ends, or with the reason why subscribing cannot work.
func (w *subscriber) push(ctx context.Context) error {
	subjects, err := w.subjects(ctx)
	for err == nil {
		if err = w.awaitNudge(ctx, subjects); err != nil {
			break
		}
		// The copy may reach us before the stream has stored the message.
		for wait := time.Millisecond; !w.check(ctx) && wait <= storeTime && kit.Sleep(ctx, wait); {
			wait *= 2
		}
		kit.Sleep(ctx, rest)
		err = ctx.Err()
	}
	return err
}

func (w *subscriber) subjects(ctx context.Context) ([]string, error) {
	var subjects []string
	err := w.inTurn(ctx, func(ctx context.Context) error {
		stream, err := w.link.streamConfig(ctx, w.source)
		if err == nil {
			subjects, err = nudgeSubjects(stream, w.source.previous())
		}
		return err
	})
	return subjects, err
}

// awaitNudge subscribes until the first message. The server itself ends each
// subscription after one.
func (w *subscriber) awaitNudge(ctx context.Context, subjects []string) error {
	nudged, denied := make(chan *nats.Msg, len(subjects)), make(chan error, 1)
	defer w.link.denials.listen(anySubscription, denied)()
	for _, subject := range subjects {
		defer w.link.denials.listen(toSubscribe(subject), denied)()
		subscription, err := w.link.conn.ChanSubscribe(subject, nudged)
		if err != nil {
			return err
		}
		defer func() { _ = subscription.Unsubscribe() }() // it may have ended already
		if err := subscription.AutoUnsubscribe(1); err != nil {
			return err
		}
	}
	// A message published just before the subscription may not be stored yet
	// either, so the gap is checked twice.
	w.check(ctx)
	for again := time.After(rest); ; {
		select {
		case <-again:
			w.check(ctx)
		case <-nudged:
			return nil
		case err := <-denied:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// check wakes the server if a read would tell it something new, a failure included.
func (w *subscriber) check(ctx context.Context) (woke bool) {
	before := w.source.previous()
	err := w.inTurn(ctx, func(ctx context.Context) error {
		for info, err := range w.link.consumerInfos(ctx, w.source) {
			// A starting member's blank answer may come first each time, and hide the leader's.
			if woke = err != nil || moved(before, info); woke || !info.placeholder(before) {
				break
			}
		}
		return nil
	})
	if ctx.Err() != nil || err == nil && !woke {
		return false
	}
	w.wake()
	return true
}

func (w *subscriber) inTurn(ctx context.Context, request func(context.Context) error) error {
	done, err := w.background.take(ctx)
	if err != nil {
		return err
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, scalers.DefaultTimeout)
	defer cancel()
	return request(ctx)
}
