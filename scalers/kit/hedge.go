package kit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// HedgeDelay suits First when a server's answer takes a few round trips.
const HedgeDelay = 300 * time.Millisecond

// First returns the first answer from any of several equal servers, so that a dead or
// silent one costs little. It calls try on each in order, and starts the next when one
// fails or has had delay to itself. An ErrLogin ends the search, as the others would
// refuse the login too. If all fail, it returns the first one's value and every error.
//
// try must return when its context ends. Answers that come too late go to discard, if that is set.
func First[S, T any](ctx context.Context, servers []S, delay time.Duration, try func(context.Context, S) (T, error), discard func(T)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	results, over := make(chan result), make(chan struct{})
	defer close(over)
	start := func(server S) {
		var r result
		r.value, r.err = scalers.Guarded(func() (T, error) { return try(ctx, server) })
		select {
		case results <- r:
		case <-over:
			if r.err == nil && discard != nil {
				discard(r.value)
			}
		}
	}

	var partial T
	var errs []error
	for started := 0; len(errs) < len(servers); {
		var next <-chan time.Time
		if started < len(servers) {
			go start(servers[started])
			started, next = started+1, time.After(delay)
		}
		select {
		case <-next:
		case r := <-results:
			if r.err == nil || errors.Is(r.err, scalers.ErrLogin) {
				return r.value, r.err
			}
			if errs = append(errs, r.err); len(errs) == 1 {
				partial = r.value
			}
		}
	}
	return partial, errors.Join(errs...)
}

// FirstAddress is First with HedgeDelay, and with each address put before its error.
func FirstAddress[T any](ctx context.Context, addresses []string, try func(context.Context, string) (T, error), discard func(T)) (T, error) {
	return First(ctx, addresses, HedgeDelay, func(ctx context.Context, address string) (T, error) {
		value, err := try(ctx, address)
		if err != nil {
			err = fmt.Errorf("%s: %w", address, err)
		}
		return value, err
	}, discard)
}
