package triggers

import (
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/watch"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A history is HistoryPoints points, each the worst of a HistoryStep.
const (
	HistoryPoints = 60
	HistoryStep   = 15 * time.Second
)

// A Point is the most backlog and replicas in one step of a trigger's history.
type Point struct {
	Backlog, Replicas float32
	// Known is false if the step had no good sample.
	Known bool
}

type history struct {
	points [HistoryPoints]Point // by step, modulo their number
	step   int64                // the newest
	// settled says that the newest sample let its source rest.
	settled bool
}

func stepAt(t time.Time) int64 { return t.UnixNano() / int64(HistoryStep) }

func (h *history) add(o *outcome) {
	step := stepAt(o.reading.At)
	for s := max(h.step+1, step-HistoryPoints+1); s <= step; s++ {
		h.points[s%HistoryPoints] = h.gap(s)
	}
	h.step, h.settled = step, o.err == nil && o.reading.Sample.Outlook == scalers.Settled
	if p := &h.points[step%HistoryPoints]; o.err == nil {
		*p = Point{
			Backlog:  max(p.Backlog, float32(o.reading.Sample.Backlog())),
			Replicas: max(p.Replicas, float32(o.decision.Replicas)),
			Known:    true,
		}
	}
}

// until returns the points that end at now, oldest first.
func (h *history) until(now time.Time) []Point {
	points := make([]Point, HistoryPoints)
	for i := range points {
		if step := stepAt(now) - HistoryPoints + 1 + int64(i); step <= h.step && step > h.step-HistoryPoints {
			points[i] = h.points[step%HistoryPoints]
		} else if step > h.step {
			points[i] = h.gap(step)
		}
	}
	return points
}

// gap returns the point of a step after the newest sample. A source that rested through it was empty.
func (h *history) gap(step int64) Point {
	return Point{Known: h.settled && step-h.step <= int64(watch.RestPoll/HistoryStep)+1}
}
