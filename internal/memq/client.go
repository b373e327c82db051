package memq

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

type client struct {
	broker   *Broker
	password scalers.Secret
}

func (c client) request() error {
	b := c.broker
	b.mu.Lock()
	hook := b.hook
	b.mu.Unlock()
	if hook != nil {
		hook()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counts.Requests++
	if c.password.Reveal() != b.password {
		return fmt.Errorf("%w: %s is wrong", scalers.ErrLogin, c.password.Reveal())
	}
	return b.fault
}

func (c client) Read(ctx context.Context, source scalers.Source) (scalers.Sample, error) {
	if err := c.request(); err != nil {
		return scalers.Sample{}, err
	}
	return c.sample(ctx, source.String())
}

func (c client) sample(ctx context.Context, name string) (scalers.Sample, error) {
	switch {
	case name == Panics:
		panic("the queue is on fire")
	case c.broker.isSlow(name):
		<-ctx.Done()
		return scalers.Sample{}, ctx.Err()
	case name == Hangs:
		<-c.broker.ended
	}
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	sample, ok := c.broker.queues[name]
	if !ok {
		return sample, fmt.Errorf("there is no queue %q", name)
	}
	return sample, nil
}

func (c client) Close() error {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	c.broker.counts.Open--
	return nil
}

type batcher struct{ client }

func (c batcher) ReadBatch(ctx context.Context, sources []scalers.Source, deliver func(int, scalers.Sample, error)) {
	err, slow := c.request(), false
	for i, source := range sources {
		if err != nil {
			deliver(i, scalers.Sample{}, err)
		} else if c.broker.isSlow(source.String()) {
			slow = true
		} else {
			sample, err := c.sample(ctx, source.String())
			deliver(i, sample, err)
		}
	}
	if slow {
		<-ctx.Done()
	}
}

type notifier struct{ batcher }

func (c notifier) Push(source scalers.Source, wake func(), lost func(error)) (func(), error) {
	b := c.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wakes[&wake], b.losses[&wake] = source.String(), lost
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.wakes, &wake)
		delete(b.losses, &wake)
	}, nil
}

func (c notifier) HeardUntil() time.Time {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	return cmp.Or(c.broker.silentSince, time.Now())
}
