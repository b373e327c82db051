package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// pollBytes bounds the records in a long poll's reply, which we do not need. Each
// partition asks for one byte, and the broker sends the first one a whole batch.
const pollBytes = 1 << 20

// A Fetcher makes long polls, one at a time, on a connection of its own.
type Fetcher struct{ conn *brokerConn }

// A Poll is a Fetch that waits for records. In a session it lists only what has changed.
type Poll struct {
	From   []Position
	Forget []Key
	Wait   time.Duration
	// An Epoch of 0 asks for a new session in place of Session.
	Session, Epoch int32
}

// A PollReply has the partitions that have changed.
type PollReply struct {
	Partitions map[Key]Fetched
	// Session is 0 if the broker has no room for one, or was throttling us.
	Session   int32
	Throttled bool
}

// AwaitQuota returns once the login's quota allows a Fetch, or false if ctx ends first.
func (b *Broker) AwaitQuota(ctx context.Context) bool {
	fetchAt, _ := b.throttle()
	return kit.Sleep(ctx, time.Until(fetchAt))
}

// Poll logs in if need be. The end of ctx abandons the Fetch, but not the login, which the next one needs too.
func (f *Fetcher) Poll(ctx context.Context, b *Broker, poll Poll) (_ PollReply, err error) {
	c := b.cluster
	if f.conn != nil && f.conn.needsLogin() && c.dialer.logIn(c.life, f.conn) != nil {
		f.conn = nil
	}
	if f.conn == nil {
		if f.conn, err = c.dialer.dial(c.life, b.Address); err != nil {
			return PollReply{}, err
		}
	}
	if ctx.Err() != nil {
		return PollReply{}, NoAnswer(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, poll.Wait+scalers.DefaultTimeout)
	defer cancel()
	var reply *kmsg.FetchResponse
	err = f.conn.use(ctx, func() (err error) {
		reply, err = send[*kmsg.FetchResponse](f.conn, poll.request())
		return err
	})
	if b.noteThrottle(f.conn); err != nil {
		f.conn = nil
		return PollReply{}, err
	}
	return PollReply{c.fetched(reply), reply.SessionID, reply.ThrottleMillis != 0}, errorOf(reply.ErrorCode)
}

func (p Poll) request() *kmsg.FetchRequest {
	request := newFetch(p.From, pollBytes, func(Key) int32 { return 1 })
	request.MinBytes, request.MaxWaitMillis, request.SessionID, request.SessionEpoch = 1, int32(p.Wait.Milliseconds()), p.Session, p.Epoch
	slices.SortFunc(p.Forget, Key.compare)
	for _, k := range p.Forget {
		if n := len(request.ForgottenTopics); n == 0 || request.ForgottenTopics[n-1].Topic != k.Topic {
			request.ForgottenTopics = append(request.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: k.Topic})
		}
		t := &request.ForgottenTopics[len(request.ForgottenTopics)-1]
		t.Partitions = append(t.Partitions, k.Partition)
	}
	return request
}

// HangUp closes the connection. The next Poll opens another.
func (f *Fetcher) HangUp() {
	if f.conn != nil {
		f.conn.close()
		f.conn = nil
	}
}
