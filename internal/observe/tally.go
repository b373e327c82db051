package observe

import (
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
)

const (
	// disagreeLooks is how many in a row must differ from KEDA's on activity, as the two read at other moments.
	disagreeLooks = 3
	// longestGap is the most time between two looks that counts as observed.
	longestGap = 2 * time.Minute
)

// A tally is what has been seen of an object over time.
type tally struct {
	at time.Time
	// seconds were observed, in which so many podSeconds ran, and idleSeconds of them were not needed.
	seconds, podSeconds, idleSeconds float64
	// mostAsked is the highest that the threshold has asked for.
	mostAsked, looks, disagreed int
}

// add takes a look at an object, and adds to it what only several can show.
func (t *tally) add(object *Object, spec manifest.Object, scalable kube.Scalable, r reading, interval time.Duration) {
	now := time.Now()
	elapsed := now.Sub(t.at)
	if t.at = now; !r.whole || !scalable.Running.Known || elapsed > longestGap+interval {
		t.disagreed, elapsed = 0, 0
	}
	running, idle := scalable.Running.Value, 0
	if r.measured {
		idle = max(running-r.needed, 0)
	}
	t.seconds, t.podSeconds, t.idleSeconds = t.seconds+elapsed.Seconds(), t.podSeconds+float64(running)*elapsed.Seconds(), t.idleSeconds+float64(idle)*elapsed.Seconds()
	if object.Seconds = t.seconds; t.seconds > 0 {
		object.Estimates.IdlePodHours = new(t.idleSeconds / 3600)
	}
	if !r.whole {
		return
	}
	t.looks, t.mostAsked = t.looks+1, max(t.mostAsked, r.asked)
	if t.disagreed++; !scalable.Active.Known || scalable.Active.Value == r.active {
		t.disagreed = 0
	}

	switch least := int(spec.Spec.MinReplicaCount); {
	case t.disagreed >= disagreeLooks && !r.active:
		object.find(KeptAwake, "%s", strings.Join(append([]string{"KEDA keeps it active, and the server finds no work."}, r.leftOut...), " "))
	case t.disagreed >= disagreeLooks && running == 0:
		object.find(ReadDifferently, "KEDA has it inactive, and the server would wake it.")
	case t.looks < disagreeLooks || t.disagreed > 0 && !r.active:
	case idle > 0 && t.idleSeconds >= t.podSeconds/2:
		object.find(OverProvisioned, "It runs %d, where its work needs an estimated %d. An estimated %.0f%% of its pod time was idle.", running, r.needed, 100*t.idleSeconds/max(t.podSeconds, 1e-9))
	case !r.measured && running <= least && running > 2*t.mostAsked:
		object.find(OverProvisioned, "minReplicaCount keeps %d, and its threshold has asked for at most %d. No backlog has shown yet how busy they are.", least, t.mostAsked)
	}
}
