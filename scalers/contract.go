package scalers

import (
	"context"
	"log/slog"
	"time"
)

// A Connection is a struct of the keys that locate a broker and log in to it.
// Triggers whose Connections have the same type and deeply equal fields share
// one Client, across scaler types too. It holds plain data only.
type Connection interface {
	// Connect returns a client. ctx bounds the call, to LoginTimeout, and not the client's life.
	// After an error the server backs off and calls it again.
	Connect(ctx context.Context, log *slog.Logger) (Client, error)
}

// A Validator is a struct of keys with rules that span fields. Validate runs
// after decoding and does no I/O. With a pointer receiver it may also put the
// fields in a canonical form, so that more triggers share a client.
type Validator interface {
	Validate() error
}

// A Config is a struct of the keys that say what to measure and how to scale.
type Config[C Connection] interface {
	// Trigger checks the keys against each other and describes the trigger.
	// It does no I/O, and joins all mistakes, each a KeyError, with errors.Join. It may
	// return the Trigger beside them, so that the HPA has the true metrics meanwhile.
	Trigger(conn C) (Trigger, error)
}

// A Source names one backlog on a broker. On one Client, triggers whose Sources
// are deeply equal when Config.Trigger returns them share a sample, so a Source
// holds no thresholds.
//
// Every read gets the same Source value for as long as the trigger lives, which can
// be longer than one Client does. State that must last from read to read therefore
// belongs in a Source that is a pointer, behind a mutex: reads can overlap.
type Source interface {
	// String names the backlog in logs and on the status page. It holds no secret.
	String() string
}

// A Client reads from one broker. It is used from many goroutines, and never
// changes anything on the broker.
type Client interface {
	// Read returns a whole sample or an error, never a guess, and returns when
	// ctx ends, leaving nothing running on the broker. A login that it began goes on
	// for up to LoginTimeout, for the next read to use. See ErrLogin, ErrDisconnected and ThrottledError.
	Read(ctx context.Context, source Source) (Sample, error)
	// Close releases sockets and goroutines. Reads may still be under way.
	Close() error
}

// A Limited is a Client that can run another number of Reads at once than
// DefaultMaxReads, such as the size of its pool. The server keeps some of them for
// quick sources: it cancels a read that holds those up, and repeats it among the slow.
type Limited interface {
	MaxReads() int
}

// A Batcher is a Client that reads many sources in few requests. The server
// then calls ReadBatch in place of Read, with all the sources that are due.
type Batcher interface {
	// ReadBatch calls deliver, from any goroutine, once for each index of
	// sources as soon as that result is known, and then returns. One source's
	// failure or delay must not touch the others. A source left out has failed.
	ReadBatch(ctx context.Context, sources []Source, deliver func(i int, s Sample, err error))
}

// A Notifier is a Client that can learn of new work without polling.
type Notifier interface {
	// Notify calls wake, from any goroutine, whenever work may have arrived since
	// the source was last read, until stop is called. The server calls it for an
	// idle source that KEDA streams, after a good read; it answers wake with a
	// read, and spaces those reads out if they keep finding the source idle.
	//
	// Notify, wake and stop do not block. If Notify returns an error, the server
	// polls the source at Trigger.IdlePoll and tries Notify again a minute later.
	Notify(source Source, wake func()) (stop func(), err error)
}

// A Pusher is a Notifier whose push can fail after it has begun.
type Pusher interface {
	// Push is Notify, and calls lost, which does not block, if wakes may no longer come.
	// The server then calls stop, polls the source, and calls Push again: soon at first, and
	// up to a minute later if it keeps failing or the error is an ErrNoPush.
	Push(source Source, wake func(), lost func(error)) (stop func(), err error)
}

// A Confirmer is a Pusher that keeps proving that its push works, as with a heartbeat. While it does so
// within each MaxAge, a source whose sample is Settled is read only every 30 s, and when woken.
type Confirmer interface {
	Pusher
	// HeardUntil returns a time by which every source that was then pushed to has had each
	// wake or lost that it was owed. It does not block.
	HeardUntil() time.Time
}

// A Trigger is what a plugin makes of one trigger's keys.
type Trigger struct {
	Source Source
	// Metrics has one entry, or one for each target that the trigger sets.
	Metrics []Metric

	// Rates says that samples carry totals or rates, which maxDrainRate needs unless it has
	// replicaRate. Where they do not, NoRatesReason may tell the user why.
	Rates         bool
	NoRatesReason string
	// NoDrainTime, if set, is why the backlog cannot serve targetDrainTime. It goes on from "as".
	NoDrainTime string

	// MaxAge is how long a sample serves as an answer. Zero means 5 s.
	MaxAge time.Duration
	// Timeout bounds one read. Zero means 4 s.
	Timeout time.Duration
	// IdlePoll is how often an idle, streamed source is read where no push
	// covers it. Zero means about once a second.
	IdlePoll time.Duration
	// OnDemand reads the source only when KEDA asks and the sample is past MaxAge,
	// so never more often than a built-in scaler. It suits reads that are billed,
	// throttled or costly. The user's sampleInterval key turns polling back on.
	OnDemand bool
}

// A Metric is one figure that KEDA scales on.
type Metric struct {
	// Name is short and stable: letters, digits, '-' and '_'.
	Name string
	// Target is the amount that one replica should hold. It is above 0.
	Target float64
	// Activation is the amount above which the workload wakes.
	Activation float64
	// Measure is a pure function for a figure other than Sample.Backlog. It
	// decides activity itself. Nil measures the backlog.
	Measure func(Sample) Measurement
}

// A Measurement is the result of Metric.Measure.
type Measurement struct {
	Value  float64
	Active bool
	// Why says in a sentence what Value is.
	Why string
}

// ReadOne implements Client.Read for a Batcher.
func ReadOne(ctx context.Context, b Batcher, source Source) (Sample, error) {
	sample, err := Sample{}, ErrNoResult
	b.ReadBatch(ctx, []Source{source}, func(_ int, s Sample, e error) { sample, err = s, e })
	return sample, err
}

// StartPush calls the client's Push or Notify, or returns ErrNoPush if it has neither.
func StartPush(client Client, source Source, wake func(), lost func(error)) (stop func(), err error) {
	switch client := client.(type) {
	case Pusher:
		return client.Push(source, wake, lost)
	case Notifier:
		return client.Notify(source, wake)
	}
	return nil, ErrNoPush
}
