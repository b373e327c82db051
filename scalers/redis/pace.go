package redis

import (
	"math/rand/v2"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// XINFO STREAM carries two whole entries. Up to smallEntry each, any read may ask
	// for it. Above that it is spaced out to summaryRate, in bytes a second.
	smallEntry  = 8 << 10
	summaryRate = 2 << 10
)

// A summaryPace keeps the traffic of XINFO STREAM from following the size of entries.
type summaryPace struct {
	entryBytes int
	restUntil  time.Time

	// at and added are from the last summary, and arrivalRate from the last two.
	at          time.Time
	added       scalers.Optional[float64]
	arrivalRate scalers.Optional[float64]
}

func (p *summaryPace) resting() bool { return time.Now().Before(p.restUntil) }

// spend starts a rest that pays for two entries. Its length varies, so that many
// streams do not send their entries at once.
func (p *summaryPace) spend(entryBytes int) {
	if p.entryBytes, p.restUntil = entryBytes, (time.Time{}); entryBytes > smallEntry {
		seconds := 2 * float64(min(entryBytes, scalers.MaxReplyBytes)) / summaryRate * (0.5 + rand.Float64())
		p.restUntil = time.Now().Add(time.Duration(seconds * float64(time.Second)))
	}
}

func (p *summaryPace) summarised(info streamInfo) {
	p.spend(info.entryBytes)
	grown, seconds := info.added.Value-p.added.Value, time.Since(p.at).Seconds()
	p.arrivalRate = scalers.Optional[float64]{}
	if p.added.Known && info.added.Known && grown >= 0 && seconds > 0 {
		p.arrivalRate = scalers.Known(grown / seconds)
	}
	p.at, p.added = time.Now(), info.added
}
