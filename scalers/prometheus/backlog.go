package prometheus

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/promql"
)

var errNoSeries = errors.New("the query returned no series")

// A tolerance is what a trigger accepts in place of an error.
type tolerance struct {
	// null counts no series, NaN and -Inf as 0.
	null bool
	// warnings takes the number in a result that may be incomplete.
	warnings bool
}

// sampleOf reads a reply as a backlog.
func sampleOf(r promql.Reply, accept tolerance) (scalers.Sample, error) {
	var notes []string
	infos, warning := r.Remarks()
	if len(infos) > 0 {
		notes = []string{fmt.Sprintf("The server remarks: %.300q.", strings.Join(infos, "; "))}
	}
	if warning != nil && !accept.warnings {
		return scalers.Sample{}, fmt.Errorf("%w; to scale on it all the same, set ignoreWarnings to true", warning)
	} else if warning != nil {
		notes = append(notes, fmt.Sprintf("Accepted by ignoreWarnings: %v.", warning))
	}
	value, err := onlyValue(r)
	null := errors.Is(err, errNoSeries)
	if math.IsNaN(value) || math.IsInf(value, -1) {
		null, err = true, fmt.Errorf("the query returned %v", value)
	}
	switch {
	case null && accept.null:
		return scalers.Sample{Notes: append(notes, fmt.Sprintf("Counted as 0 by ignoreNullValues: %v.", err))}, nil
	case null:
		return scalers.Sample{}, fmt.Errorf("%w; if that means no work, set ignoreNullValues to true", err)
	case err != nil:
		return scalers.Sample{}, err
	case math.IsInf(value, 1):
		return scalers.Sample{}, errors.New("the query returned +Inf, as from a division by zero; bound it with clamp_max")
	case value < 0:
		return scalers.Sample{}, fmt.Errorf("the query returned %v, but must return 0 or more; bound it with clamp_min", value)
	}
	return scalers.Sample{Waiting: value, Notes: notes}, nil
}

// onlyValue returns the number in a scalar, or in a vector of one series.
func onlyValue(r promql.Reply) (float64, error) {
	switch series, err := r.Series(); {
	case err != nil:
		return 0, err
	case len(series) == 0:
		return 0, errNoSeries
	case len(series) > 1:
		return 0, fmt.Errorf("the query returned %d series, but must return one; combine them with sum or max", len(series))
	default:
		return series[0].Value, nil
	}
}
