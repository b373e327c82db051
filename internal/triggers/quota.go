package triggers

import (
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/backlog-scaler/backlog-scaler/internal/watch"
)

// A quota counts one resource, in total and by namespace.
type quota struct {
	what, flag      string
	total, share    int
	refusals        prometheus.Counter
	mu              sync.Mutex
	used            int
	usedByNamespace map[string]int
}

func (q *quota) take(namespace string, n int) *Error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.usedByNamespace[namespace]+n > q.share:
		return q.refuse("namespace %.64q is at its limit of %d %s (--%s and --namespace-percent)", namespace, q.share, q.what, q.flag)
	case q.used+n > q.total:
		return q.refuse("the server is at its limit of %d %s (--%s)", q.total, q.what, q.flag)
	}
	q.used += n
	q.usedByNamespace[namespace] += n
	return nil
}

// room returns how much more the namespace's share, and the total, can hold.
func (q *quota) room(namespace string) (share, total int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.share - q.usedByNamespace[namespace], q.total - q.used
}

func (q *quota) give(namespace string, n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used -= n
	if q.usedByNamespace[namespace] -= n; q.usedByNamespace[namespace] == 0 {
		delete(q.usedByNamespace, namespace)
	}
}

func (q *quota) refuse(format string, args ...any) *Error {
	q.refusals.Inc()
	return newError(OverLimit, fmt.Errorf(format, args...))
}

// quotas applies Limits.
type quotas struct {
	size, triggers, bytes, streams *quota
	clients                        *clientQuota
}

// A clientQuota charges each client once, to the namespace that opened it.
type clientQuota struct {
	*quota
	usersMu sync.Mutex
	users   map[watch.ID]*clientUsers
}

type clientUsers struct {
	opener string
	count  int
}

func newQuotas(limits Limits, metrics prometheus.Registerer) quotas {
	refusals := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "backlog_scaler_limit_refusals_total", Help: "Calls refused at a limit, by its flag.",
	}, []string{"limit"})
	newQuota := func(what, flag string, total int) *quota {
		return &quota{
			what: what, flag: flag, total: total, share: max(1, total*limits.NamespacePercent/100),
			refusals: refusals.WithLabelValues(flag), usedByNamespace: map[string]int{},
		}
	}
	return quotas{
		size:     newQuota("bytes of metadata", "max-metadata-bytes", limits.MaxMetadataBytes),
		triggers: newQuota("triggers", "max-triggers", limits.MaxTriggers),
		bytes:    newQuota("bytes of metadata", "max-total-metadata-bytes", limits.MaxTotalMetadataBytes),
		streams:  newQuota("streams", "max-streams", limits.MaxStreams),
		clients: &clientQuota{
			quota: newQuota("distinct connections", "max-connections", limits.MaxConnections),
			users: map[watch.ID]*clientUsers{},
		},
	}
}

func (q quotas) tooLarge(size int) *Error {
	return q.size.refuse("the trigger has %d %s, over the limit of %d (--%s)", size, q.size.what, q.size.total, q.size.flag)
}

// fits reports whether a trigger of this size fits the namespace's share, and the totals.
func (q quotas) fits(namespace string, size int) (share, total bool) {
	triggerShare, triggerTotal := q.triggers.room(namespace)
	byteShare, byteTotal := q.bytes.room(namespace)
	return triggerShare >= 1 && byteShare >= size, triggerTotal >= 1 && byteTotal >= size
}

func (q quotas) admitTrigger(namespace string, size int) *Error {
	if err := q.triggers.take(namespace, 1); err != nil {
		return err
	}
	err := q.bytes.take(namespace, size)
	if err != nil {
		q.triggers.give(namespace, 1)
	}
	return err
}

func (q quotas) releaseTrigger(namespace string, size int) {
	q.triggers.give(namespace, 1)
	q.bytes.give(namespace, size)
}

func (q quotas) admitClient(namespace string, id watch.ID) *Error {
	l := q.clients
	l.usersMu.Lock()
	defer l.usersMu.Unlock()
	users := l.users[id]
	if users == nil {
		if err := l.take(namespace, 1); err != nil {
			return err
		}
		users = &clientUsers{opener: namespace}
		l.users[id] = users
	}
	users.count++
	return nil
}

func (q quotas) releaseClient(id watch.ID) {
	l := q.clients
	l.usersMu.Lock()
	defer l.usersMu.Unlock()
	users := l.users[id]
	if users.count--; users.count == 0 {
		delete(l.users, id)
		l.give(users.opener, 1)
	}
}
