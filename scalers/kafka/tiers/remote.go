package tiers

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// RemoteLag is how much of the log's lag has left the broker's own disk.
func (l *Log) RemoteLag() float64 {
	if l.Stuck {
		return 0
	}
	return min(float64(max(l.LocalStart-l.Next, 0)), l.Lag)
}

// addRemote sums the logs' remote lag, with a CatchUp for each leader whose records have been weighed.
func (t *Tier) addRemote(logs []Log, now float64) {
	t.Name = "remote storage"
	var remote float64
	bytes := map[int32]float64{}
	for i := range logs {
		l := &logs[i]
		if t.Lag += l.RemoteLag(); l.RemoteLag() == 0 {
			t.OtherArrivals += l.arrivals(now)
		} else if l.recordBytes > 0 {
			bytes[l.Leader], remote = bytes[l.Leader]+l.recordBytes, remote+1
		}
	}
	for _, broker := range slices.Sorted(maps.Keys(bytes)) {
		t.CatchUps = append(t.CatchUps, CatchUp{Broker: broker, BytesPerRecord: bytes[broker] / remote})
	}
}

// readerLife is how long a group keeps its share of a budget after it was last seen to need it.
const readerLife = 30 * time.Second

// RemoteReaders is the groups that have a budget and lag in each broker's remote storage. They share it equally.
type RemoteReaders struct {
	mu   sync.Mutex
	seen map[remoteReader]time.Time
}

type remoteReader struct {
	broker int32
	group  string
}

// Share notes a group's catch-ups, and fills in how many others each has beside it.
func (r *RemoteReaders) Share(group string, catchUps []CatchUp, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen == nil {
		r.seen = map[remoteReader]time.Time{}
	}
	maps.DeleteFunc(r.seen, func(_ remoteReader, at time.Time) bool { return now.Sub(at) > readerLife })
	for i, c := range catchUps {
		r.seen[remoteReader{c.Broker, group}] = now
		for other := range r.seen {
			if other.broker == c.Broker && other.group != group {
				catchUps[i].OtherGroups++
			}
		}
	}
}
