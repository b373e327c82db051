package scalers

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// Errors that a plugin wraps to tell the server how to go on. Any other error
// fails only its own source, which is read again within a few seconds.
var (
	// ErrLogin means that the broker refused the connection's credentials. The
	// server closes the client and backs off to about one attempt a minute.
	// A missing permission on one source is an ordinary error.
	ErrLogin = errors.New("login refused")
	// ErrDisconnected means that the client cannot recover by itself. The server
	// closes it and connects again.
	ErrDisconnected = errors.New("connection lost")
	// ErrNoPush means that push cannot work for a source, as when a permission is missing.
	ErrNoPush = errors.New("push is not available")
	// ErrNoResult is the result of a source that a Batcher left out.
	ErrNoResult = errors.New("the scaler gave no result")
)

// A ThrottledError means that the service asked for fewer requests. The server
// sends none on that connection for RetryAfter, or for its own back-off if longer.
type ThrottledError struct {
	RetryAfter time.Duration
	Err        error
}

func (e *ThrottledError) Error() string {
	if e.Err == nil {
		return "throttled"
	}
	return "throttled: " + e.Err.Error()
}

func (e *ThrottledError) Unwrap() error { return e.Err }

// A PartialError is a failed read that still found work, as when one of a pattern's queues
// cannot be read. The trigger fails and so holds its replicas, but it wakes a workload that has none.
type PartialError struct {
	// Backlog is the least that the whole backlog can be.
	Backlog float64
	Err     error
}

func (e *PartialError) Error() string { return e.Err.Error() }

func (e *PartialError) Unwrap() error { return e.Err }

// A PanicError is a panic that Guard caught.
type PanicError struct {
	Value any
	Stack string
}

func (e *PanicError) Error() string { return fmt.Sprintf("the scaler panicked: %v", e.Value) }

// Guard runs f and returns its panic as a *PanicError. The server guards every
// call into a plugin; a plugin guards the goroutines that it starts.
func Guard(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: value, Stack: string(debug.Stack())}
		}
	}()
	return f()
}

// Guarded is Guard for a function with a result.
func Guarded[T any](f func() (T, error)) (value T, err error) {
	err = Guard(func() error { value, err = f(); return err })
	return value, err
}
