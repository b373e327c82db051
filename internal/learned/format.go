package learned

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
)

// version is the stored format's. A later release must go on reading every earlier one: testdata has a sample of each.
const version = 1

// A document is one shard, as it is stored.
type document struct {
	Version  int               `json:"version"`
	Triggers map[string]record `json:"triggers"`
}

// A record is an [estimate.State]. It holds numbers and hashes alone, so no secret.
type record struct {
	Rate     float64   `json:"rate"`
	Measured bool      `json:"measured,omitempty"`
	Spread   float64   `json:"spread,omitempty"`
	Tried    float64   `json:"tried,omitempty"`
	Startup  float64   `json:"startupSeconds,omitempty"`
	Template string    `json:"template,omitempty"`
	At       time.Time `json:"learnedAt"`
	// Used is about when the trigger was last asked about, so that a deleted one can be forgotten.
	Used time.Time `json:"usedAt"`
}

func recordOf(s estimate.State, now time.Time) record {
	round := func(x float64) float64 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 4, 64), 64) // it was just written
		return rounded
	}
	return record{round(s.Rate), s.Measured, round(s.Spread), round(s.Tried), round(s.Startup), s.Template, s.At.UTC().Truncate(time.Second), now.UTC().Truncate(time.Second)}
}

func (r record) state() estimate.State {
	return estimate.State{Rate: r.Rate, Measured: r.Measured, Spread: r.Spread, Tried: r.Tried, Startup: r.Startup, Template: r.Template, At: r.At}
}

// sound reports whether the policy can work with it, as someone may have edited it.
func (r record) sound(now time.Time) bool {
	const least, most = 1e-9, 1e15
	within := func(x, from, to float64) bool { return x >= from && x <= to }
	return within(r.Rate, least, most) && within(r.Tried, 0, most) && within(r.Startup, 0, 3600) &&
		(within(r.Spread, least, 1) || r.Spread == 0 && !r.Measured) && len(r.Template) <= 64 && r.At.Before(now.Add(time.Hour))
}

var errNewer = errors.New("it was written by a later release, and is left as it is")

// decode returns the sound records of a shard, which is empty if it has never been written.
func decode(data []byte, now time.Time) (map[string]record, error) {
	if len(data) == 0 {
		return nil, nil
	}
	var d document
	err := json.Unmarshal(data, &d) // it goes on past a field of another type, so the version is read
	switch {
	case d.Version > version:
		return nil, errNewer
	case err != nil:
		return nil, fmt.Errorf("it is damaged: %w", err)
	case d.Version != version:
		return nil, errors.New("it is damaged: it has no version")
	}
	maps.DeleteFunc(d.Triggers, func(_ string, r record) bool { return !r.sound(now) })
	return d.Triggers, nil
}
