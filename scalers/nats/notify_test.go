package nats

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func notify(t *testing.T, p *scalertest.Probe) <-chan struct{} {
	t.Helper()
	woken := make(chan struct{}, 1)
	stop, err := clientOf(t, p).Push(p.Parsed.Source, func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}, func(error) {})
	require.NoError(t, err)
	t.Cleanup(stop)
	return woken
}

func await(t *testing.T, woken <-chan struct{}) {
	t.Helper()
	select {
	case <-woken:
	case <-time.After(patience):
		t.Fatal("no wake came")
	}
}

// awaitSubscribers waits until the scaler has n subscriptions that match subject.
func awaitSubscribers(t *testing.T, q *queue, subject string, n int) {
	t.Helper()
	require.Eventually(t, func() bool {
		found := 0
		for _, own := range scalerConn(t, q).Subs {
			if server.SubjectsCollide(own, subject) {
				found++
			}
		}
		return found == n
	}, patience, tick)
}

func scalerConn(t *testing.T, q *queue) *server.ConnInfo {
	list, err := q.Connz(&server.ConnzOptions{Subscriptions: true})
	assert.NoError(t, err)
	for _, conn := range list.Conns {
		if conn.Name == "backlog-scaler" {
			return conn
		}
	}
	return &server.ConnInfo{}
}

func TestEachArrivalWakesAndNothingIsTaken(t *testing.T) {
	t.Parallel()
	q := startBroker(t, "").newQueue(t, filtered, func(_ string, s *jetstream.StreamConfig, _ *jetstream.ConsumerConfig) {
		s.Retention, s.Storage = jetstream.WorkQueuePolicy, jetstream.FileStorage
	})
	p := q.probe(t)
	awaitValue(t, p, 0)
	woken := notify(t, p)
	for n := 1; n <= 3; n++ {
		awaitSubscribers(t, q, q.name+".work", 1)
		require.NoError(t, q.conn.Publish(q.name+".work", nil))
		for await(t, woken); p.MustRead().Sample.Waiting < float64(n); {
			await(t, woken)
		}
	}
	for _, m := range q.take(t, 3) {
		meta, err := m.Metadata()
		require.NoError(t, err)
		assert.EqualValues(t, 1, meta.NumDelivered)
	}
}

func TestAMessageStoredAfterItsNudgeStillWakes(t *testing.T) {
	t.Parallel()
	q := startBroker(t, "").newQueue(t)
	p := q.probe(t)
	awaitValue(t, p, 0)
	woken := notify(t, p)
	awaitSubscribers(t, q, q.name+".work", 1)
	// The stream refuses this one, so its copy uses up the subscription for nothing.
	_, err := q.js.Publish(t.Context(), q.name+".work", nil, jetstream.WithExpectLastSequence(9))
	require.Error(t, err)
	assert.Empty(t, woken)
	q.publish(t, "work", 1)
	await(t, woken)
	assert.EqualValues(t, 1, p.MustRead().Sample.Waiting)
}

func TestABusySubjectIsNotCopiedToUs(t *testing.T) {
	t.Parallel()
	q := startBroker(t, "").newQueue(t)
	p := q.probe(t)
	awaitValue(t, p, 0)
	notify(t, p)
	awaitSubscribers(t, q, q.name+".work", 1)
	start, before := time.Now(), scalerConn(t, q).OutMsgs
	q.publish(t, "work", 3000)
	const messagesPerRound = 20 // one copy, and the replies to our checks
	assert.LessOrEqual(t, scalerConn(t, q).OutMsgs-before, messagesPerRound*(1+int64(time.Since(start)/rest)))
}

func TestPublishersStillLearnThatNoStreamListens(t *testing.T) {
	t.Parallel()
	q := startBroker(t, "").newQueue(t, func(name string, s *jetstream.StreamConfig, c *jetstream.ConsumerConfig) {
		s.Subjects, c.FilterSubject = []string{name + ".work"}, name+".*"
	})
	p := q.probe(t)
	awaitValue(t, p, 0)
	stop, err := clientOf(t, p).Push(p.Parsed.Source, func() {}, func(error) {})
	require.NoError(t, err)
	awaitSubscribers(t, q, q.name+".work", 1)
	_, err = q.conn.Request(q.name+".typo", nil, patience)
	require.ErrorIs(t, err, nats.ErrNoResponders)
	stop()
	awaitSubscribers(t, q, q.name+".work", 0)
}

func TestPushIsLostWhereItCannotSubscribe(t *testing.T) {
	t.Parallel()
	b := startBroker(t, `authorization { users: [
		{ user: admin, password: pw }
		{ user: nosub, password: pw, permissions: { publish: "$JS.API.*.INFO.>", subscribe: "_INBOX.>" } }
		{ user: noinfo, password: pw, permissions: { publish: "$JS.API.CONSUMER.INFO.>" } }
	] }`, nats.UserInfo("admin", "pw"))
	for _, user := range []string{"nosub", "noinfo", "admin"} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			origin := b.newQueue(t)
			q := origin
			if user == "admin" {
				q = b.newQueue(t, func(_ string, s *jetstream.StreamConfig, _ *jetstream.ConsumerConfig) {
					s.Subjects, s.Mirror = nil, &jetstream.StreamSource{Name: origin.name}
				})
			}
			p := q.probe(t, keys{"username": user, "password": "pw"})
			awaitValue(t, p, 0)
			lost := make(chan error, 1)
			stop, err := clientOf(t, p).Push(p.Parsed.Source, func() {}, func(err error) { lost <- err })
			require.NoError(t, err)
			defer stop()
			require.Eventually(t, func() bool { return len(lost) > 0 }, patience, tick)
			assert.ErrorIs(t, <-lost, scalers.ErrNoPush)
			origin.publish(t, "work", 1)
			awaitValue(t, p, 1)
		})
	}
}
