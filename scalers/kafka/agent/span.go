package agent

// mostSpans bounds the ranges reported for one log, however scattered its pages.
const mostSpans = 64

// A span is a range of bytes or of offsets, from from up to to.
type span struct {
	from, to int64
	// cold is how much of the range is not cached, in its own unit and in bytes.
	cold, bytes int64
}

// coalesce joins ordered spans across ever wider gaps until few enough remain.
// The totals stay exact.
func coalesce(spans []span) []span {
	for gap := int64(0); len(spans) > mostSpans; gap = 2*gap + 1 {
		joined := spans[:1]
		for _, s := range spans[1:] {
			if last := &joined[len(joined)-1]; s.from-last.to <= gap {
				last.to, last.cold, last.bytes = s.to, last.cold+s.cold, last.bytes+s.bytes
			} else {
				joined = append(joined, s)
			}
		}
		spans = joined
	}
	return spans
}
