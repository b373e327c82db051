package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/time/rate"

	"github.com/backlog-scaler/backlog-scaler/internal/simulate"
	"github.com/backlog-scaler/backlog-scaler/internal/trace"
)

type simulateCommand struct {
	Trace string `arg:"" name:"TRACE.csv" help:"Rows of a time and the messages that arrived from then until the next row."`
	Plot  string `placeholder:"FILE" help:"Draw arrivals, backlog and replicas in this .png or .svg file."`
	JSON  bool   `help:"Print JSON in place of the table."`

	MeanReplicas *float64 `group:"The trace" placeholder:"N" help:"Rescale the trace so that its mean load keeps this many replicas busy."`
	Column       string   `group:"The trace" placeholder:"NAME" help:"The column of arrivals, by name or by number from 1."`
	Values       string   `group:"The trace" enum:"count,rate" default:"count" help:"What a value is: count (the row's messages) or rate (messages a second)."`
	Decimal      string   `group:"The trace" enum:",point,comma" default:"" placeholder:"MARK" help:"The decimal mark, if the file leaves it open: point or comma."`
	DateOrder    string   `group:"The trace" enum:",month-first,day-first" default:"" placeholder:"ORDER" help:"How to read 01/02/2026, if the file leaves it open: month-first or day-first."`
	TimeUnit     string   `group:"The trace" enum:",ns,us,ms,s,min,h,day" default:"" placeholder:"UNIT" help:"The unit of times that are plain numbers: ns, us, ms, s, min, h or day."`

	TargetDrainTime   time.Duration   `group:"The policies" default:"60s" help:"targetDrainTime."`
	TargetUtilization float64         `group:"The policies" default:"0.9" help:"targetUtilization."`
	MaxDrainRate      float64         `group:"The policies" placeholder:"RATE" help:"maxDrainRate, for drain-time mode."`
	RateGiven         bool            `group:"The policies" help:"Tell drain-time mode the replica rate, as replicaRate does. Otherwise it learns it."`
	Thresholds        []time.Duration `group:"The policies" default:"1s,5s,10s,20s,30s,60s" help:"The thresholds to compare, as that much of one replica's work."`

	ReplicaRate    float64       `group:"The cluster" default:"10" help:"The messages a second that one replica finishes."`
	MinReplicas    int           `group:"The cluster" default:"1" help:"The fewest replicas. With 0, KEDA scales to zero."`
	MaxReplicas    int           `group:"The cluster" default:"64" help:"The most replicas."`
	Startup        time.Duration `group:"The cluster" default:"30s" help:"How long a new pod takes to begin work."`
	Cooldown       time.Duration `group:"The cluster" default:"300s" help:"How long the trigger is inactive before KEDA scales to zero."`
	SyncPeriod     time.Duration `group:"The cluster" default:"15s" help:"How often the HPA acts."`
	Tolerance      float64       `group:"The cluster" default:"0.1" help:"The change that the HPA ignores."`
	Stabilization  time.Duration `group:"The cluster" default:"300s" help:"How long the HPA waits before it scales in."`
	StepFactor     *float64      `group:"The cluster" placeholder:"2" help:"Give the HPA a behavior, in which one step out multiplies the replicas by at most this, or adds --step-pods if that is more."`
	StepPods       *int          `group:"The cluster" placeholder:"4" help:"Give the HPA a behavior, in which one step out may always add this many pods."`
	SampleInterval time.Duration `group:"The cluster" default:"5s" help:"How often the scaler samples the broker."`

	Partitions     int             `group:"The consumers" placeholder:"N" help:"Make them a Kafka group on this many partitions. Otherwise they share one queue."`
	Skew           map[int]float64 `group:"The consumers" mapsep:"," placeholder:"PARTITION=SHARE,..." help:"Some partitions' shares of the arrivals, such as 3=0.4. The others divide the rest."`
	Assignor       string          `group:"The consumers" enum:"range,cooperative-sticky" default:"range" help:"The group's assignor: range or cooperative-sticky."`
	PollRecords    int             `group:"The consumers" default:"500" help:"The most records in a member's batch, as max.poll.records."`
	CommitInterval time.Duration   `group:"The consumers" default:"5s" help:"How often a member commits the batches that it has finished."`
	RebalancePause time.Duration   `group:"The consumers" default:"3s" help:"How long a rebalance takes to reach every member, which then ends its batch."`
	RandomJobs     bool            `group:"The consumers" help:"Make each message take a random, exponential time."`
	NoCounters     bool            `group:"The consumers" help:"Have the broker show only a backlog, as a Redis list does."`
	Seed           uint64          `group:"The consumers" placeholder:"N" help:"Draw other random arrivals and job times."`

	WarmUp          time.Duration   `group:"Events" placeholder:"TIME" help:"Leave this first part out of the results."`
	RestartAt       []time.Duration `group:"Events" placeholder:"TIME" help:"Restart the scaler at these times from the start."`
	RolloutAt       []time.Duration `group:"Events" placeholder:"TIME" help:"Replace every pod from these times on, with a surge of one."`
	DownstreamRate  *float64        `group:"Events" placeholder:"RATE" help:"The most messages a second that the downstream takes."`
	DownstreamFrom  time.Duration   `group:"Events" placeholder:"TIME" help:"When --downstream-rate begins to apply."`
	DownstreamUntil time.Duration   `group:"Events" placeholder:"TIME" help:"When it ends, if before the trace does."`
}

func (c simulateCommand) Run(ctx context.Context, streams Console, p Program) error {
	draw, err := c.plotter(p)
	if err := errors.Join(c.check(), err); err != nil {
		return err
	}
	progress := newProgress(streams.Err)
	arrivals, err := c.read(ctx, func(rows int) { progress("read %d rows", rows) })
	if err != nil {
		return err
	}
	mean, factor := arrivals.Mean(), 1.0
	if mean == 0 {
		return fmt.Errorf("%s: no message arrives in the trace", c.Trace)
	}
	if c.MeanReplicas != nil {
		factor = *c.MeanReplicas * c.ReplicaRate / mean
	}
	if err := c.checkSize(arrivals.Seconds(), mean*factor); err != nil {
		return err
	}
	c.describe(streams.Err, arrivals, mean*factor)

	comparison, err := simulate.Sweep{
		Scenario: simulate.Scenario{
			Load: simulate.Scaled(arrivals, factor), Cluster: c.cluster(), Consumers: c.consumers(), Events: c.events(), Settings: c.settings(),
		},
		Thresholds: c.Thresholds, Repeats: c.repeats(arrivals.Seconds(), mean*factor),
		Progress: func(share float64) { progress("simulated %.0f%%", 100*share) },
	}.Run(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		encoder := json.NewEncoder(streams.Out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(comparison)
	} else {
		err = comparison.WriteTable(streams.Out)
	}
	return errors.Join(err, draw(comparison))
}

func (c simulateCommand) read(ctx context.Context, progress func(rows int)) (*trace.Trace, error) {
	file, err := os.Open(c.Trace)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	arrivals, err := trace.Read(ctx, file, trace.Options{
		Column: c.Column, Rates: c.Values == "rate", Decimal: c.Decimal, DateOrder: c.DateOrder, TimeUnit: c.TimeUnit, Progress: progress,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Trace, err)
	}
	return arrivals, nil
}

// describe says how the trace was understood, so that a wrong unit shows.
func (c simulateCommand) describe(w io.Writer, arrivals *trace.Trace, mean float64) {
	busy := mean / c.ReplicaRate
	text := fmt.Sprintf("%d rows over %v. The mean of %.4g messages a second keeps %.3g replicas busy.\n",
		arrivals.Rows(), time.Duration(arrivals.Seconds())*time.Second, mean, busy)
	if arrivals.Gaps > 0 {
		text += fmt.Sprintf("Rows with no value, which take the rate of the row before: %d.\n", arrivals.Gaps)
	}
	if busy > float64(c.MaxReplicas) || busy < float64(c.MinReplicas)/2 {
		text += fmt.Sprintf("That leaves little to decide between %d and %d replicas: see --replica-rate, --values and --mean-replicas.\n", c.MinReplicas, c.MaxReplicas)
	}
	_, _ = io.WriteString(w, text)
}

func (c simulateCommand) plotter(p Program) (func(simulate.Comparison) error, error) {
	switch {
	case c.Plot == "":
		return func(simulate.Comparison) error { return nil }, nil
	case p.Plotter == nil:
		return nil, errors.New("--plot: this program leaves out the plotting library; backlog-scaler draws the same simulation")
	}
	return p.Plotter(c.Plot)
}

// newProgress returns a function that prints a line at most once a second, and
// nothing in the first.
func newProgress(w io.Writer) func(format string, args ...any) {
	pace := rate.Sometimes{Interval: time.Second}
	pace.Do(func() {})
	return func(format string, args ...any) {
		pace.Do(func() { _, _ = fmt.Fprintf(w, format+"\n", args...) })
	}
}
