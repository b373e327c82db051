package simulate

import "github.com/backlog-scaler/backlog-scaler/scalers"

// A fluid is a queue that is first in, first out, and whose messages can be divided. It holds none
// of them: it reads the load a second time to learn when those at its head arrived.
type fluid struct {
	capacity                 capacity
	waits                    *waits
	arrived, finished, level float64

	replay func() float64
	// head is the second in which the oldest messages arrived, and left their number.
	head int
	left float64
}

func (q *fluid) tick(now int, arrivals float64, ready int) {
	done := min(q.level+arrivals, q.capacity(now, ready))
	q.arrived += arrivals
	q.finished += done
	q.level = q.level + arrivals - done
	q.take(now, done)
}

// take records the waits of the oldest count messages.
func (q *fluid) take(now int, count float64) {
	for count > 0 && (q.left > 0 || q.head < now) {
		if q.left == 0 {
			q.head, q.left = q.head+1, q.replay()
		}
		taken := min(count, q.left)
		count, q.left = count-taken, q.left-taken
		q.waits.add(float64(q.head), float64(now), taken)
	}
}

func (q *fluid) backlog() float64 { return q.level }

func (q *fluid) sample() scalers.Sample {
	return scalers.Sample{Waiting: q.level, InFlight: scalers.Known(0.0), Arrived: scalers.Known(q.arrived), Finished: scalers.Known(q.finished)}
}

func (q *fluid) end(now int) { q.take(now-1, q.level) }
