package simulate

import (
	"slices"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// workers share one queue, and each takes a message at a time.
type workers struct {
	jobs
	// waiting has the arrival time of each message, and freeAt when each worker ends its last.
	waiting, freeAt []float64
	arrived, busy   int
}

func (w *workers) tick(now int, arrivals float64, ready int) {
	w.arrive(now, arrivals, func(at float64) { w.waiting, w.arrived = append(w.waiting, at), w.arrived+1 })
	for w.freeAt = w.freeAt[:min(len(w.freeAt), ready)]; len(w.freeAt) < ready; {
		w.freeAt = append(w.freeAt, 0)
	}
	end := float64(now + 1)
	pace, moving := w.pace(now, w.busy)
	for moving && ready > 0 && len(w.waiting) > 0 {
		free := slices.Min(w.freeAt)
		if free >= end {
			break
		}
		w.freeAt[slices.Index(w.freeAt, free)] = w.handle(w.waiting[0], max(free, w.waiting[0], float64(now)), pace)
		w.waiting = w.waiting[1:]
	}
	w.busy = 0
	for _, at := range w.freeAt {
		if at > end {
			w.busy++
		}
	}
}

func (w *workers) backlog() float64 { return float64(len(w.waiting)) }

func (w *workers) sample() scalers.Sample {
	return scalers.Sample{Waiting: w.backlog(), InFlight: scalers.Known(float64(w.busy)), Arrived: scalers.Known(float64(w.arrived))}
}

func (w *workers) end(now int) {
	for _, at := range w.waiting {
		w.waits.add(at, float64(now), 1)
	}
}
