package plugins

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/plugin/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A sample is kept until the next, so what it may hold is bounded.
const mostExtras, longestText = 100, 1000

// outcome turns a result into a sample that can be believed, or an error.
func (p *plugin) outcome(result *pb.Result) (scalers.Sample, error) {
	failure := result.GetFailure()
	if failure == nil {
		if err := checkSample(result.GetSample()); err != nil {
			return scalers.Sample{}, p.errorf("gave a bad result: %w", err)
		}
		return sampleOf(result.GetSample()), nil
	}
	// The message is not cut, as a secret is hidden only where it appears whole.
	err := p.errorf("says: %s", cmp.Or(failure.GetMessage(), "the read failed"))
	if failure.GetLoginRefused() {
		err = fmt.Errorf("%w: %w", scalers.ErrLogin, err)
	} else if seconds := failure.GetRetryAfterSeconds(); seconds > 0 {
		err = &scalers.ThrottledError{RetryAfter: duration(seconds), Err: err}
	}
	return scalers.Sample{}, err
}

func checkSample(s *pb.Sample) (err error) {
	switch {
	case s == nil:
		return errors.New("it has neither a sample nor a failure")
	case s.Waiting == nil:
		return errors.New("its sample leaves waiting unset")
	case len(s.GetParts()) > scalers.MaxMatches || len(s.GetFigures()) > mostExtras || len(s.GetNotes()) > mostExtras:
		return fmt.Errorf("its sample is over the limit of %d parts, or of %d figures or notes", scalers.MaxMatches, mostExtras)
	}
	check := func(name string, value float64, least float64) {
		if len(name) > longestText {
			err = fmt.Errorf("its sample has a text of over %d bytes", longestText)
		} else if !(value >= least && value <= math.MaxFloat64) {
			err = fmt.Errorf("%q is %v, but numbers must be finite, and counts 0 or more", name, value)
		}
	}
	for field, value := range s.ProtoReflect().Range {
		if field.Kind() == protoreflect.DoubleKind {
			check(string(field.Name()), value.Float(), 0)
		}
	}
	for name, value := range s.GetParts() {
		check(name, value, 0)
	}
	for name, value := range s.GetFigures() {
		check(name, value, -math.MaxFloat64)
	}
	for _, text := range append(s.GetNotes(), s.GetKeepAwake()) {
		check(text, 0, 0)
	}
	return err
}

func sampleOf(s *pb.Sample) scalers.Sample {
	number := func(value *float64) scalers.Optional[float64] {
		return scalers.Optional[float64]{Value: *cmp.Or(value, new(0.0)), Known: value != nil}
	}
	sample := scalers.Sample{
		Waiting: s.GetWaiting(), InFlight: number(s.InFlight), Stuck: s.GetStuck(),
		Arrived: number(s.Arrived), Finished: number(s.Finished), ArrivalRate: number(s.ArrivalRate), FinishRate: number(s.FinishRate),
		OldestAge:    scalers.Optional[time.Duration]{Value: duration(s.GetOldestAgeSeconds()), Known: s.OldestAgeSeconds != nil},
		Consumers:    scalers.Optional[int]{Value: int(min(s.GetConsumers(), math.MaxInt32)), Known: s.Consumers != nil},
		MaxConsumers: scalers.Optional[int]{Value: int(min(s.GetMaxConsumers(), math.MaxInt32)), Known: s.MaxConsumers != nil},
		Delay:        duration(s.GetDelaySeconds()), KeepAwake: s.GetKeepAwake(), Figures: s.GetFigures(), Notes: s.GetNotes(),
	}
	for _, name := range slices.Sorted(maps.Keys(s.GetParts())) {
		sample.Partitions = append(sample.Partitions, scalers.Partition{Name: name, Backlog: s.GetParts()[name]})
	}
	return sample
}
