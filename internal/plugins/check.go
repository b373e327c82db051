package plugins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/plugin/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// A Verdict is how a plugin did against one rule.
type Verdict struct {
	Rule string
	// Broken says how the plugin breaks the rule, and Unchecked why that is not known.
	Broken    error
	Unchecked string
}

// A Trial is what to check a plugin with.
type Trial struct {
	Endpoint
	// Good is the keys of a trigger that the plugin can read. Bad, if set, changes some of them so that it cannot.
	Good, Bad map[string]string
	Reserved  []scalers.Key
}

const crowd = 1000

// Run checks the plugin against each rule in turn.
func (t Trial) Run(ctx context.Context, report func(Verdict)) {
	set := NewSet(t.Reserved, slog.New(slog.DiscardHandler))
	set.Update(map[string]Endpoint{"": t.Endpoint})
	defer set.Update(nil)
	scaler, err := set.Scaler(ctx, time.Now().Add(2*describeTimeout), "")
	report(Verdict{Rule: fmt.Sprintf("Describe answers within %v, with valid keys", describeTimeout), Broken: err})
	if err != nil {
		return
	}
	c := checker{Trial: t, plugin: (*set.current.Load())[""], scaler: scaler}
	c.reply = c.described.Load().reply
	report(Verdict{Rule: "Every key has help", Broken: c.help()})
	report(Verdict{Rule: "Describe gives the same answer each time", Broken: c.steady(ctx)})

	good, err := c.parse(t.Good)
	if err != nil {
		v := Verdict{Rule: "Read and Watch", Unchecked: "give a working trigger's keys with --key; " + err.Error()}
		if t.Good != nil {
			v = Verdict{Rule: "The keys given with --key are ones that the plugin describes", Broken: err}
		}
		report(v)
		return
	}
	hidden := func(err error) error { return scalers.Redact(err, good.Secrets) }
	samples, err := c.readAll(ctx, good, good)
	if report(Verdict{Rule: "Read gives a valid sample of a source", Broken: hidden(err)}); err != nil {
		return
	}
	report(Verdict{Rule: "Samples have a total or a rate if Describe promises rates", Broken: c.rates(samples[0])})
	_, err = c.readAll(ctx, good, slices.Repeat([]scalers.Parsed{good}, crowd)...)
	report(Verdict{Rule: fmt.Sprintf("Read gives one result for each of %d sources, in time", crowd), Broken: hidden(err)})
	report(c.failure(ctx, good))
	report(c.watch(ctx, good))
}

type checker struct {
	Trial
	*plugin
	scaler *scalers.Scaler
	reply  *pb.DescribeResponse
}

// parse takes the keys as an admin's, who may set any.
func (c checker) parse(keys map[string]string) (scalers.Parsed, error) {
	return c.scaler.Parse(scalers.Input{Named: keys})
}

func (c checker) help() (err error) {
	for _, key := range c.scaler.Keys() {
		if strings.TrimSpace(key.Help) == "" {
			err = errors.Join(err, fmt.Errorf("%s has none", key.Name))
		}
	}
	return err
}

func (c checker) steady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	again, err := c.api.Describe(ctx, &pb.DescribeRequest{})
	if err != nil {
		return c.callError(err)
	} else if !proto.Equal(again, c.reply) {
		return errors.New("a second answer differs, and each change makes the server parse the plugin's triggers anew")
	}
	return nil
}

func (c checker) rates(s scalers.Sample) error {
	if c.reply.GetRates() && !s.Arrived.Known && !s.Finished.Known && !s.ArrivalRate.Known && !s.FinishRate.Known {
		return errors.New("the sample has none of arrived, finished, arrival_rate and finish_rate")
	}
	return nil
}

// ask makes one Read on the connection of on. It returns each source's result, and any fault of the reply as a whole.
func (c checker) ask(ctx context.Context, on scalers.Parsed, triggers ...scalers.Parsed) ([]scalers.Sample, []error, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(on.Timeout, scalers.DefaultTimeout))
	defer cancel()
	request := &pb.ReadRequest{Connection: on.Connection.(connection).Keys}
	for _, trigger := range triggers {
		request.Sources = append(request.Sources, &pb.Source{Keys: trigger.Source.(*source).keys})
	}
	samples, errs := make([]scalers.Sample, len(triggers)), make([]error, len(triggers))
	err := c.read(ctx, request, make([]bool, len(triggers)), func(i int, s scalers.Sample, err error) { samples[i], errs[i] = s, err })
	return samples, errs, err
}

func (c checker) readAll(ctx context.Context, on scalers.Parsed, triggers ...scalers.Parsed) ([]scalers.Sample, error) {
	samples, errs, err := c.ask(ctx, on, triggers...)
	return samples, cmp.Or(err, cmp.Or(errs...))
}

// failure reads the bad source, between two good ones if it is on the same connection.
func (c checker) failure(ctx context.Context, good scalers.Parsed) Verdict {
	v := Verdict{Rule: "A source that cannot be read is a failure, and the others are still read"}
	if c.Bad == nil {
		v.Unchecked = "give a value that should fail with --bad-key, such as a closed port"
		return v
	}
	keys := map[string]string{}
	maps.Copy(keys, c.Good)
	maps.Copy(keys, c.Bad)
	bad, err := c.parse(keys)
	if err != nil {
		v.Unchecked = "the server refuses --bad-key before it asks the plugin; " + err.Error()
		return v
	}
	batch := []scalers.Parsed{bad}
	if reflect.DeepEqual(bad.Connection, good.Connection) {
		batch = []scalers.Parsed{good, bad, good}
	}
	samples, errs, err := c.ask(ctx, bad, batch...)
	switch at := len(batch) / 2; {
	case err != nil:
		v.Broken = fmt.Errorf("%w; send a Result with a Failure for the source", err)
	case errs[at] == nil:
		v.Broken = fmt.Errorf("it gave a backlog of %v, and a wrong zero would scale a workload in", samples[at].Backlog())
	case at > 0 && cmp.Or(errs[0], errs[2]) != nil:
		v.Broken = fmt.Errorf("a good source beside it failed: %w", cmp.Or(errs[0], errs[2]))
	}
	v.Broken = scalers.Redact(v.Broken, slices.Concat(good.Secrets, bad.Secrets))
	return v
}

// watch holds a stream for a moment, and reads beside it, as a plugin with one thread could not.
func (c checker) watch(ctx context.Context, good scalers.Parsed) Verdict {
	v := Verdict{Rule: "Watch begins with a message, names only source keys, stays open, and lets Read go on"}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	passed := errors.New("it passed")
	probe := sync.OnceFunc(func() {
		go func() {
			_, err := c.readAll(ctx, good, good)
			kit.Sleep(ctx, time.Second)
			end(cmp.Or(err, passed))
		}()
	})
	err := c.listen(ctx, good.Connection.(connection).Keys, func(keys map[string]string) {
		for name := range keys {
			if !slices.ContainsFunc(c.reply.GetKeys(), func(key *pb.Key) bool { return key.GetName() == name && key.GetRole() == pb.Role_ROLE_UNSPECIFIED }) {
				end(fmt.Errorf("a message has %.64q, which is no key of a source, so it wakes nothing", name))
			}
		}
		probe()
	})
	if errors.Is(err, errNoWatch) {
		v.Unchecked = "the plugin has no Watch, so idle sources are polled each second"
	} else if !errors.Is(err, passed) {
		v.Broken = scalers.Redact(err, good.Secrets)
	}
	return v
}
