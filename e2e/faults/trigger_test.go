package faults

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A front is a set of our servers behind one client.
type front struct {
	name      string
	client    *harness.Client
	disturbed periods
	// steady says that its servers never stop, so that its streams stay open.
	steady bool
}

// A trigger calls a front about one target, as KEDA would but more often.
type trigger struct {
	subject
	front  *front
	route  *route
	target target
	ref    *pb.ScaledObjectRef
	last   atomic.Pointer[observation] // of GetMetrics
}

func newTrigger(f *front, b *broker, r *route, on target) *trigger {
	name := strings.Join([]string{f.name, b.name, r.name, on.name}, "-")
	tr := &trigger{front: f, route: r, target: on, ref: harness.Ref(name, merged(r.keys, on.keys))}
	s := &tr.subject
	s.name, s.disturbed = name, append([]*periods{&f.disturbed, &b.disturbed}, r.disturbed...)
	for _, q := range on.queues {
		s.truth = append(s.truth, term{&q.truth, r.lags[q.kind], r.doubts[q.kind]})
		s.disturbed, s.unwell = append(s.disturbed, &q.disturbed), append(s.unwell, &q.unwell)
	}
	return tr
}

// run evaluates the trigger and follows its stream until ctx ends.
func (tr *trigger) run(ctx context.Context, c *checker) {
	tr.begun.begin(0)()
	stream, opened := tr.front.client.Stream(ctx, tr.ref), time.Now()
	var heard atomic.Pointer[harness.Activity]
	heard.Store(&harness.Activity{})
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() {
		for message := range stream {
			heard.Store(&message)
			c.record(tr.streamSays(streamMessage, message))
		}
	})
	// A stream says only active, so it must say so again each time that work returns.
	var lastInactive time.Time
	for {
		if began := time.Now(); tr.evaluate(ctx, c) {
			lastInactive = began
		}
		last := heard.Load()
		state := tr.streamSays(streamState, harness.Activity{Active: last.Active && last.At.After(lastInactive), At: time.Now()})
		if tr.front.steady && state.since.After(opened) && ctx.Err() == nil {
			c.record(state)
		}
		if !kit.Sleep(ctx, 500*time.Millisecond+rand.N(500*time.Millisecond)) {
			return
		}
	}
}

func (tr *trigger) streamSays(kind call, activity harness.Activity) observation {
	const transit = time.Second
	at := activity.At
	return observation{subject: &tr.subject, call: kind, start: at, end: at, since: at.Add(-sampleAge - transit), active: activity.Active}
}

// evaluate makes the calls of one poll, and reports whether they said inactive.
func (tr *trigger) evaluate(ctx context.Context, c *checker) (inactive bool) {
	since, client := time.Now().Add(-sampleAge), tr.front.client
	observe := func(kind call, ask func(*observation) error) bool {
		o := observation{subject: &tr.subject, call: kind, start: time.Now(), since: since}
		o.err = ask(&o)
		o.end = time.Now()
		if ctx.Err() != nil {
			return false
		}
		c.record(o)
		if kind == getMetrics {
			tr.last.Store(&o)
		}
		return o.err == nil
	}
	request := &pb.GetMetricsRequest{ScaledObjectRef: tr.ref}
	spec := func(*observation) error {
		response, err := client.GetMetricSpec(ctx, tr.ref)
		if err == nil {
			request.MetricName = response.MetricSpecs[0].MetricName
		}
		return err
	}
	metrics := func(o *observation) error {
		response, err := client.GetMetrics(ctx, request)
		if err == nil {
			o.value = response.MetricValues[0].MetricValueFloat
		}
		return err
	}
	activity := func(o *observation) error {
		response, err := client.IsActive(ctx, tr.ref)
		o.active = response.GetResult()
		inactive = err == nil && !o.active
		return err
	}
	if observe(getMetricSpec, spec) && observe(getMetrics, metrics) {
		observe(isActive, activity)
	}
	return inactive
}

// churn keeps short-lived triggers coming and going. They reach the broker in their
// own ways and have their own sample intervals, so clients and samples come and go too.
func churn(ctx context.Context, c *checker, b *broker) {
	var visitors sync.WaitGroup
	defer visitors.Wait()
	for number := 0; kit.Sleep(ctx, time.Second); number++ {
		like := pick(b.triggers)
		tr := newTrigger(like.front, b, like.route, like.target)
		tr.ref.Name += fmt.Sprint("-", number)
		tr.name += "-visitor"
		b.vary(tr.ref.ScalerMetadata)
		tr.ref.ScalerMetadata["sampleInterval"] = pick([]string{"3s", "4s", "5s"})
		visitors.Go(func() {
			life, leave := context.WithCancel(ctx)
			time.AfterFunc(rand.N(8*time.Second), leave)
			tr.run(life, c)
		})
	}
}

// skipAddress returns a broker's vary, which drops at most one address from the list in key.
func skipAddress(key string) func(map[string]string) {
	return func(keys map[string]string) {
		addrs := strings.Split(keys[key], ",")
		skipped := rand.N(len(addrs) + 1)
		keys[key] = strings.Join(slices.Delete(addrs, skipped, min(skipped+1, len(addrs))), ",")
	}
}

func merged(sets ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, keys := range sets {
		maps.Copy(all, keys)
	}
	return all
}

func pick[T any](choices []T) T { return choices[rand.N(len(choices))] }
