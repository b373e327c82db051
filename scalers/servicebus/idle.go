package servicebus

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// deletionMargin is how long before an idle entity's deletion a replica is woken, so that
// an outage of ours cannot cost the entity. The replica's first receive restarts the clock.
const deletionMargin = 7 * 24 * time.Hour

var timeSpan = regexp.MustCompile(`^P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?(?:T[\d.HMS]+)?$`)

// nearDeletion reports whether AutoDeleteOnIdle may remove the entity within deletionMargin.
func (e entity) nearDeletion(now time.Time) bool {
	parts := timeSpan.FindStringSubmatch(e.autoDelete)
	if parts == nil {
		return e.autoDelete != ""
	}
	// In days, as the span that stands for "never" is too long for a Duration. Hours are dropped.
	var allowed float64
	for i, days := range []float64{365, 28, 1} {
		n, _ := strconv.ParseFloat(parts[i+1], 64) // 0 if absent
		allowed += n * days
	}
	idle := max(0, now.Sub(e.used).Hours())
	return allowed*24-idle <= deletionMargin.Hours()
}

// latest returns the latest of the service's timestamps, which are in UTC whether or not they say so.
func latest(stamps ...string) (last time.Time) {
	for _, stamp := range stamps {
		if at, err := time.Parse(time.RFC3339, strings.TrimSuffix(stamp, "Z")+"Z"); err == nil && at.After(last) {
			last = at
		}
	}
	return last
}
