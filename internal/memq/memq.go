// Package memq is an in-memory broker and its scaler, for tests of the server's core.
package memq

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Password is the one that a Broker accepts until it is changed.
const Password = "open sesame"

// Queues with these names misbehave.
const (
	Panics = "panics" // the read panics
	Slow   = "slow"   // the read lasts until its deadline; so it does for any name that starts so
	Hangs  = "hangs"  // the read ignores its deadline, until the test ends
)

var brokers sync.Map // address → *Broker

// A Broker holds named queues.
type Broker struct {
	address string
	ended   <-chan struct{}

	mu       sync.Mutex
	queues   map[string]scalers.Sample
	slow     string
	password string
	fault    error
	hook     func()
	onParse  func()
	wakes    map[*func()]string
	losses   map[*func()]func(error)
	counts   Counts
	// silentSince, if set, is when push stopped confirming itself.
	silentSince time.Time
}

// Counts is what a Broker has been asked.
type Counts struct {
	Connects, Open, Requests, Notifiers int
}

// New returns a broker that lasts as long as the test.
func New(t testing.TB) *Broker {
	b := &Broker{queues: map[string]scalers.Sample{}, slow: Slow, password: Password, wakes: map[*func()]string{}, losses: map[*func()]func(error){}, ended: t.Context().Done()}
	b.address = fmt.Sprintf("%p", b)
	brokers.Store(b.address, b)
	t.Cleanup(func() { brokers.Delete(b.address) })
	return b
}

// Keys returns a trigger's metadata for a queue, with further names and values.
func (b *Broker) Keys(queue string, more ...string) map[string]string {
	keys := map[string]string{"scalerType": "memq", "address": b.address, "password": Password, "queue": queue}
	for i := 0; i < len(more); i += 2 {
		keys[more[i]] = more[i+1]
	}
	return keys
}

// Set makes a queue hold this many messages.
func (b *Broker) Set(queue string, waiting float64) {
	b.SetSample(queue, scalers.Sample{Waiting: waiting})
}

// SetSample makes a queue read as sample, and wakes those who listen for it.
func (b *Broker) SetSample(queue string, sample scalers.Sample) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queues[queue] = sample
	for wake, name := range b.wakes {
		if name == queue {
			(*wake)()
		}
	}
}

// Fail makes every request fail with err, or work again if it is nil.
func (b *Broker) Fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fault = err
}

// Stall makes the queues whose names start with prefix the slow ones.
func (b *Broker) Stall(prefix string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.slow = prefix
}

func (b *Broker) isSlow(queue string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.HasPrefix(queue, b.slow)
}

// OnRequest has every request call hook first, unless it is nil.
func (b *Broker) OnRequest(hook func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hook = hook
}

// OnParse has every parse of a trigger for this broker call hook.
func (b *Broker) OnParse(hook func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.onParse = hook
}

// SetPassword changes the password that requests must carry.
func (b *Broker) SetPassword(password string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.password = password
}

// Counts returns the counts so far.
func (b *Broker) Counts() Counts {
	b.mu.Lock()
	defer b.mu.Unlock()
	counts := b.counts
	counts.Notifiers = len(b.wakes)
	return counts
}

// Scaler returns the plugin. Its style key picks the optional extras.
func Scaler() scalers.Scaler { return scalers.New[connection, config]("memq") }

type connection struct {
	Address  string         `key:"address,required"`
	Password scalers.Secret `key:"password"`
	Style    string         `key:"style" default:"plain" enum:"plain,batch,push"`
}

func (c connection) Validate() error {
	if found, ok := brokers.Load(c.Address); ok {
		b := found.(*Broker)
		b.mu.Lock()
		hook := b.onParse
		b.mu.Unlock()
		if hook != nil {
			hook()
		}
	}
	return nil
}

func (c connection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	found, ok := brokers.Load(c.Address)
	if !ok {
		return nil, errors.New("connection refused")
	}
	b := found.(*Broker)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counts.Connects++
	b.counts.Open++
	plain := client{b, c.Password}
	return map[string]scalers.Client{"plain": plain, "batch": batcher{plain}, "push": notifier{batcher{plain}}}[c.Style], nil
}

type config struct {
	Queue      string  `key:"queue,required"`
	Target     float64 `key:"target" default:"10" above:"0"`
	Activation float64 `key:"activation" min:"0"`
	OnDemand   bool    `key:"onDemand"`
	Rates      bool    `key:"rates"`
	// Figure adds a second metric, on that one of Sample.Figures.
	Figure string `key:"figure"`
}

type queue string

func (q queue) String() string { return string(q) }

func (c config) Trigger(connection) (scalers.Trigger, error) {
	metrics := []scalers.Metric{{Name: "memq", Target: c.Target, Activation: c.Activation}}
	if c.Figure != "" {
		metrics = append(metrics, scalers.Metric{Name: c.Figure, Target: c.Target, Measure: func(s scalers.Sample) scalers.Measurement {
			return scalers.Measurement{Value: s.Figures[c.Figure], Active: s.Figures[c.Figure] > 0, Why: "It is a figure."}
		}})
	}
	return scalers.Trigger{Source: queue(c.Queue), Metrics: metrics, OnDemand: c.OnDemand, Rates: c.Rates}, nil
}

// LosePush tells every subscriber that its push has failed.
func (b *Broker) LosePush(err error) {
	b.mu.Lock()
	losses := slices.Collect(maps.Values(b.losses))
	b.mu.Unlock()
	for _, lost := range losses {
		lost(err)
	}
}

// SilencePush stops the confirmations of push, and tells nobody.
func (b *Broker) SilencePush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.silentSince = time.Now()
}

// SetUnannounced is Set with no wake.
func (b *Broker) SetUnannounced(queue string, waiting float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queues[queue] = scalers.Sample{Waiting: waiting}
}
