package rabbitmq

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"slices"
	"time"
)

// The columns of a queue that the two kinds of request ask for.
const (
	countColumns = "name,type,state,messages_ready,messages_unacknowledged,members,online,leader,node," +
		"arguments,auto_delete,exclusive,policy,effective_policy_definition"
	statsColumns = countColumns + ",consumers,message_stats"
)

// The types of queue, besides classic.
const quorumType, streamType = "quorum", "stream"

// A queue is the management API's description of one.
type queue struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	State string `json:"state"`
	// Node holds or leads the queue. Some listings leave it out.
	Node lenient[string] `json:"node"`
	// Members, Online and Leader are a quorum queue's nodes.
	Members lenient[[]present] `json:"members"`
	Online  lenient[[]present] `json:"online"`
	Leader  lenient[*string]   `json:"leader"`

	Ready     lenient[*float64]      `json:"messages_ready"`
	Unacked   lenient[*float64]      `json:"messages_unacknowledged"`
	Consumers lenient[*int]          `json:"consumers"`
	Stats     lenient[*messageStats] `json:"message_stats"`

	AutoDelete bool               `json:"auto_delete"`
	Exclusive  bool               `json:"exclusive"`
	Arguments  lenient[arguments] `json:"arguments"`
	// Policy is a name. Effective joins its definition to the operator policy's, in some replies.
	Policy    lenient[string]      `json:"policy"`
	Effective lenient[*definition] `json:"effective_policy_definition"`
}

type arguments struct {
	SingleActive bool    `json:"x-single-active-consumer"`
	Expires      present `json:"x-expires"`
}

// A definition is what a policy sets.
type definition struct {
	Expires present `json:"expires"`
}

// present is a value of which it matters only whether it is there.
type present bool

func (p *present) UnmarshalJSON(text []byte) error {
	*p = string(text) != "null"
	return nil
}

// messageStats are a queue's counters. Each is absent until it has moved.
type messageStats struct {
	Published      float64 `json:"publish"`
	Acked          float64 `json:"ack"`
	DeliveredNoAck float64 `json:"deliver_no_ack"`
	GotNoAck       float64 `json:"get_no_ack"`
	Publish        rate    `json:"publish_details"`
	Deliver        rate    `json:"deliver_get_details"`
}

type rate struct {
	Rate float64 `json:"rate"`
}

func (m messageStats) finished() float64 { return m.Acked + m.DeliveredNoAck + m.GotNoAck }

// lenient is a field that reads as absent when it has another type. The broker
// writes "" or [] for what it does not know, and one such queue must not spoil a listing.
type lenient[T any] struct{ value T }

func (l *lenient[T]) UnmarshalJSON(text []byte) error {
	var value T
	if json.Unmarshal(text, &value) == nil {
		l.value = value
	}
	return nil
}

func (q *queue) counted() bool { return q != nil && q.Ready.value != nil && q.Unacked.value != nil }

// total is 0 for a queue that is not counted.
func (q *queue) total() float64 {
	if !q.counted() {
		return 0
	}
	return *q.Ready.value + *q.Unacked.value
}

func (q *queue) leader() string {
	if q.Leader.value == nil {
		return ""
	}
	return *q.Leader.value
}

// home is the node that leads the queue now. In the statistics, Leader may be an earlier one.
func (q *queue) home() string { return cmp.Or(q.Node.value, q.leader()) }

// upset reports whether a member is offline, or the reply names two leaders. The queue may be nil.
func (q *queue) upset() bool {
	return q != nil && (q.Online.value != nil && len(q.Online.value) < len(q.Members.value) || cmp.Or(q.leader(), q.home()) != q.home())
}

// plausible reports whether the texts that a listing would keep are as short as a broker's.
func (q *queue) plausible() bool {
	return len(q.Name)+len(q.Type)+len(q.State)+len(q.leader())+len(q.Node.value)+len(q.Policy.value)+len(q.Members.value)+len(q.Online.value) <= 4*longestName
}

// An unfitError says that a queue has no backlog to trust, by whatever protocol it is read.
type unfitError string

func (e unfitError) Error() string { return string(e) }

const errStream = unfitError("is a stream, whose length is what it retains and not a backlog")

// workingStates are those of a queue that answers. Before RabbitMQ 3.13 it is "live" until it has reported another.
var workingStates = []string{"", "running", "idle", "flow", "live"}

// check returns why the queue's figures cannot be trusted, if they cannot.
func (q *queue) check() error {
	members, online := len(q.Members.value), len(q.Online.value)
	switch {
	case q.Type == streamType:
		return errStream
	case !slices.Contains(workingStates, q.State):
		return unfitError(fmt.Sprintf("is in the state %.40q, so its length is unknown", q.State))
	case q.Online.value != nil && members > 0 && online <= members/2:
		return unfitError(fmt.Sprintf("has only %d of its %d members online, so its length is unknown", online, members))
	case q.Type == quorumType && q.Leader.value != nil && q.leader() == "":
		return unfitError("has no leader, so its length is unknown")
	}
	return nil
}

// A listing is the queues of a virtual host, or one of them. It is never changed.
type listing struct {
	at     time.Time
	queues map[string]*queue
	// names is the same for listings that hold the same names.
	names uint64
	// whole says that the request was for the virtual host, and isStats that it was for statistics.
	whole, isStats bool
	anyCounted     bool
	// noRates says why statistics hold no rates, if they hold none.
	noRates error
}

var namesSeed = maphash.MakeSeed()

func newListing(at time.Time, queues []queue) *listing {
	l := &listing{at: at, queues: make(map[string]*queue, len(queues))}
	for i := range queues {
		l.add(&queues[i])
	}
	return l
}

func (l *listing) add(q *queue) {
	switch twin := l.queues[q.Name]; {
	case q.Name == "": // a queue that ended as it was asked
		return
	case twin == nil:
		l.names += maphash.String(namesSeed, q.Name)
	case twin.total() >= q.total(): // an old leader and a new one both answered, and the new one starts at 0
		return
	}
	l.queues[q.Name], l.anyCounted = q, l.anyCounted || q.counted()
}

// replace returns a copy as of renewed, in which the sorted names are as that has them or lacks them.
func (l *listing) replace(names []string, renewed *listing) *listing {
	next := &listing{at: renewed.at, queues: make(map[string]*queue, len(l.queues)), whole: l.whole, isStats: l.isStats}
	for name, q := range l.queues {
		if _, asked := slices.BinarySearch(names, name); !asked {
			next.add(q)
		}
	}
	for _, name := range names {
		if q := renewed.queue(name); q != nil {
			next.add(q)
		}
	}
	return next
}

// queue returns nil if there is no such queue, or no listing.
func (l *listing) queue(name string) *queue {
	if l == nil {
		return nil
	}
	return l.queues[name]
}

// hasLength reports whether the listing has a queue's length.
func (l *listing) hasLength(name string) bool { return l.queue(name).counted() }

// mayOmit reports whether statistics are in truth a listing of counts, which a broker
// with statistics off and enable_queue_totals on gives for every request.
func (l *listing) mayOmit() bool { return l.noRates != nil && l.anyCounted }
