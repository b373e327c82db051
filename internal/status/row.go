package status

import (
	"fmt"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
)

// The chart's size, as in the page's viewBox.
const chartWidth, chartHeight = 180, 36

// mostPartitions is how many a row lists.
const mostPartitions = 12

// A row is one trigger on the page.
type row struct {
	triggers.Status
	Reasons, Partitions []string
	Facts               []explain.Fact
	Backlog, Replicas   line
	// Parts divide the backlog, if the scaler does.
	Parts []part
}

// A part is one stretch of a row's bar, with its start and width in percent.
type part struct {
	Name                 string
	Amount, Start, Width float64
}

// A line is one series of a row's chart.
type line struct {
	Path string
	Peak float64
}

func newRow(s triggers.Status) row {
	history := s.History()
	r := row{
		Status:   s,
		Backlog:  newLine(history, 1, func(p triggers.Point) float32 { return p.Backlog }),
		Replicas: newLine(history, 0.7, func(p triggers.Point) float32 { return p.Replicas }),
	}
	if s.Sample == nil {
		return r
	}
	e := explain.Describe(s)
	r.Reasons, r.Facts, r.Partitions = e.GetReasons(), explain.Facts(e), explain.Partitions(e, mostPartitions)
	var start float64
	for _, f := range s.Sample.Findings {
		if width := 100 * f.Number / max(s.Sample.Backlog(), 1); f.Detail.Part != "" && f.Text != "" {
			r.Parts, start = append(r.Parts, part{f.Detail.Part, f.Number, start, width}), start+width
		}
	}
	return r
}

// newLine draws steps, with gaps where nothing is known. Its peak reaches the given
// share of the height, so that two series of one shape do not hide each other.
func newLine(history []triggers.Point, share float64, value func(triggers.Point) float32) line {
	var l line
	for _, p := range history {
		l.Peak = max(l.Peak, float64(value(p)))
	}
	var path strings.Builder
	step := chartWidth / len(history)
	for i, p := range history {
		if !p.Known {
			continue
		}
		y := chartHeight - 2 - share*(chartHeight-4)*float64(value(p))/max(l.Peak, 1)
		if i > 0 && history[i-1].Known {
			fmt.Fprintf(&path, "V%.1fh%d", y, step)
		} else {
			fmt.Fprintf(&path, "M%d %.1fh%d", i*step, y, step)
		}
	}
	l.Path = path.String()
	return l
}
