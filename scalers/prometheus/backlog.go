package prometheus

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A reply is the body of an answer to an instant query.
type reply struct {
	Status   string   `json:"status"`
	Error    string   `json:"error"`
	Warnings []string `json:"warnings"`
	Infos    []string `json:"infos"`
	// Partial is how VictoriaMetrics says that some of its storage did not answer.
	Partial bool `json:"isPartial"`
	Data    struct {
		Type   string          `json:"resultType"`
		Result json.RawMessage `json:"result"`
	} `json:"data"`
}

var (
	errNoSeries  = errors.New("the query returned no series")
	errMalformed = errors.New("the reply holds a malformed sample")
)

// A tolerance is what a trigger accepts in place of an error.
type tolerance struct {
	// null counts no series, NaN and -Inf as 0.
	null bool
	// warnings takes the number in a result that may be incomplete.
	warnings bool
}

// sample reads the reply as a backlog.
func (r reply) sample(accept tolerance) (scalers.Sample, error) {
	if r.Status != "success" {
		return scalers.Sample{}, fmt.Errorf("the query failed with the status %.20q: %.300q", r.Status, r.Error)
	}
	notes, warning := r.remarks()
	if warning != nil && !accept.warnings {
		return scalers.Sample{}, fmt.Errorf("%w; to scale on it all the same, set ignoreWarnings to true", warning)
	} else if warning != nil {
		notes = append(notes, fmt.Sprintf("Accepted by ignoreWarnings: %v.", warning))
	}
	value, err := r.value()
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

// remarks returns the server's harmless remarks, and an error if the result may be incomplete.
func (r reply) remarks() (notes []string, warning error) {
	if r.Partial {
		warning = errors.New("the server says that the result is partial")
	}
	infos := r.Infos
	for _, text := range r.Warnings {
		// Some versions send their advice on style among the warnings.
		if strings.HasPrefix(text, "PromQL info:") {
			infos = append(infos, text)
		} else if warning == nil {
			warning = fmt.Errorf("the result may be incomplete, as the server warns: %.300q", text)
		}
	}
	if len(infos) > 0 {
		notes = []string{fmt.Sprintf("The server remarks: %.300q.", strings.Join(infos, "; "))}
	}
	return notes, warning
}

// value returns the number in a scalar, or in a vector of one series.
func (r reply) value() (float64, error) {
	switch r.Data.Type {
	case "scalar":
		return pointValue(r.Data.Result)
	case "vector":
		var series []struct{ Value, Histogram json.RawMessage }
		switch err := json.Unmarshal(r.Data.Result, &series); {
		case err != nil:
			return 0, errMalformed
		case len(series) == 0:
			return 0, errNoSeries
		case len(series) > 1:
			return 0, fmt.Errorf("the query returned %d series, but must return one; combine them with sum or max", len(series))
		case series[0].Histogram != nil:
			return 0, errors.New("the query returned a histogram; take a number from it, as with histogram_quantile")
		}
		return pointValue(series[0].Value)
	case "matrix":
		return 0, errors.New("the query returned a range; reduce it to one value, as with avg_over_time")
	}
	return 0, fmt.Errorf("the query returned the type %.20q, but must return a number", r.Data.Type)
}

// pointValue reads a point, which is written [time, "value"].
func pointValue(raw json.RawMessage) (float64, error) {
	var point []any
	if json.Unmarshal(raw, &point) != nil || len(point) != 2 {
		return 0, errMalformed
	}
	text, _ := point[1].(string)
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, errMalformed
	}
	return value, nil
}
