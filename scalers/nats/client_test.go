package nats

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func TestCountsWaitingAndUnacknowledgedWithinTheFilter(t *testing.T) {
	t.Parallel()
	q := startBroker(t, "").newQueue(t, filtered)
	q.publish(t, "work", 10)
	q.publish(t, "other", 99)
	q.take(t, 4)
	p := q.probe(t)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		answer, err := p.Read()
		require.NoError(c, err)
		assert.EqualValues(c, 6, answer.Sample.Waiting)
		assert.Equal(c, scalers.Known(4.0), answer.Sample.InFlight)
		assert.EqualValues(c, 10, answer.Value)
	}, patience, tick)
}

func TestADeletedStreamIsAnErrorUntilItIsMadeAgain(t *testing.T) {
	t.Parallel()
	q := startBroker(t, "").newQueue(t)
	q.publish(t, "work", 500)
	p := q.probe(t)
	awaitValue(t, p, 500)

	require.NoError(t, q.js.DeleteStream(t.Context(), q.name))
	_, err := p.Read()
	require.ErrorContains(t, err, "stream not found")

	q.newQueue(t, func(_ string, stream *jetstream.StreamConfig, _ *jetstream.ConsumerConfig) {
		stream.Name, stream.Subjects = q.name, []string{q.name + ".>"}
	})
	q.publish(t, "work", 2)
	awaitValue(t, p, 2)
}

func awaitValue(t *testing.T, p *scalertest.Probe, want float64) (answer scalertest.Answer) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var err error
		answer, err = p.Read()
		require.NoError(c, err)
		require.Equal(c, want, answer.Sample.Backlog())
	}, patience, tick)
	return answer
}

func TestAsksOnlyForReplicasThatCanHelp(t *testing.T) {
	t.Parallel()
	b := startBroker(t, "")
	tomorrow := time.Now().Add(24 * time.Hour)
	for name, c := range map[string]struct {
		consumer func(*jetstream.ConsumerConfig)
		replicas int
		note     string
	}{
		"plain":              {func(*jetstream.ConsumerConfig) {}, 10, ""},
		"paused":             {func(c *jetstream.ConsumerConfig) { c.PauseUntil = &tomorrow }, 1, "paused"},
		"few unacknowledged": {func(c *jetstream.ConsumerConfig) { c.MaxAckPending = 3 }, 3, ""},
		"push to one":        {func(c *jetstream.ConsumerConfig) { c.DeliverSubject = "one" }, 1, "deliver group"},
		"push to a group":    {func(c *jetstream.ConsumerConfig) { c.DeliverSubject, c.DeliverGroup = "many", "g" }, 10, ""},
		"pinned to a client": {func(c *jetstream.ConsumerConfig) {
			c.PriorityPolicy, c.PriorityGroups = jetstream.PriorityPolicyPinned, []string{"a"}
		}, 1, "pinned"},
	} {
		if oldServer() && (c.note == "paused" || c.note == "pinned") {
			continue // they came in 2.11
		}
		t.Run(name, func(t *testing.T) {
			q := b.newQueue(t, func(_ string, _ *jetstream.StreamConfig, consumer *jetstream.ConsumerConfig) { c.consumer(consumer) })
			q.publish(t, "work", 100)
			answer := awaitValue(t, q.probe(t), 100)
			assert.Equal(t, c.replicas, answer.Replicas)
			assert.True(t, answer.Active)
			assert.Contains(t, strings.Join(answer.Sample.Notes, " "), c.note)
		})
	}
}

func TestAConsumerThatWouldExpireKeepsAReplica(t *testing.T) {
	t.Parallel()
	b := startBroker(t, "")
	assert.False(t, b.newQueue(t).probe(t).MustRead().Active)
	q := b.newQueue(t, func(_ string, _ *jetstream.StreamConfig, c *jetstream.ConsumerConfig) {
		c.InactiveThreshold = time.Hour
	})
	assert.Equal(t, 1, q.probe(t).MustRead().Replicas)

	// A consumer that is not durable has a threshold, whether or not it asked for one.
	q = b.newQueue(t, func(_ string, _ *jetstream.StreamConfig, c *jetstream.ConsumerConfig) {
		c.Durable, c.Name = "", "workers"
	})
	assert.Equal(t, 1, q.probe(t).MustRead().Replicas)
}

func TestTotalsCountEachMessageOnce(t *testing.T) {
	t.Parallel()
	q := startBroker(t, "").newQueue(t, filtered)
	p := q.probe(t)
	expect := func(backlog, arrived, finished float64) {
		t.Helper()
		sample := awaitValue(t, p, backlog).Sample
		assert.Equal(t, []float64{arrived, finished}, []float64{sample.Arrived.Value, sample.Finished.Value})
	}
	expect(0, 0, 0)
	for range 10 {
		q.publish(t, "other", 9)
		q.publish(t, "work", 1)
	}
	expect(10, 10, 0)

	// Two of five fail once, with new deliveries in the same interval.
	messages := q.take(t, 5)
	ack(t, messages[:3])
	retry := func(messages []jetstream.Msg) []jetstream.Msg {
		for _, m := range messages {
			_, err := q.conn.Request(m.Reply(), []byte("-NAK"), patience)
			require.NoError(t, err)
		}
		return q.take(t, len(messages))
	}
	messages = retry(messages[3:])
	expect(7, 10, 3)
	messages = retry(retry(messages))
	expect(7, 10, 3)
	ack(t, append(messages, q.take(t, 1)...))
	expect(4, 10, 6)

	stream, err := q.js.Stream(t.Context(), q.name)
	require.NoError(t, err)
	require.NoError(t, stream.Purge(t.Context()))
	expect(0, 10, 6)
}

func TestAReplyWithoutCountsIsAnError(t *testing.T) {
	t.Parallel()
	b := startBroker(t, "")
	const named = `{"stream_name":"s","name":"c",`
	for i, reply := range []string{
		"", "{}", "null", "[]", "<html>", named + `"num_pending":5}`, named + `"num_pending":-1,"num_ack_pending":0}`,
		`{"stream_name":"s","name":"other","num_pending":0,"num_ack_pending":0}`,
	} {
		domain := fmt.Sprint("fake", i)
		b.respond(t, domain, reply)
		_, err := (&queue{broker: b, name: "s"}).probe(t, keys{"consumer": "c", "domain": domain}).Read()
		assert.Regexp(t, "malformed|does not hold", err, reply)
	}
}

// Up to NATS 2.11, a member that is starting answers with a blank state and no cluster.
func TestAStartingMembersBlankReplyIsPassedOver(t *testing.T) {
	t.Parallel()
	const (
		named  = `{"stream_name":"s","name":"c","ts":"2026-01-02T00:00:00Z","num_ack_pending":0,`
		old    = named + `"created":"2026-01-01T00:00:00Z",`
		leader = old + `"num_pending":7,"cluster":{"leader":"a"}}`
		blank  = old + `"num_pending":0}`
		remade = named + `"created":"2026-01-03T00:00:00Z","num_pending":0}`
	)
	b := startBroker(t, "")
	script := map[string]string{}
	replies := []string{leader, blank, blank, leader, remade}
	_, err := b.conn.Subscribe("$JS.fake.API.>", func(m *nats.Msg) {
		if script[m.Reply] == "" { // a request that is sent again gets the same reply
			script[m.Reply] = replies[min(len(script), len(replies)-1)]
		}
		_ = m.Respond([]byte(script[m.Reply]))
	})
	require.NoError(t, err)
	require.NoError(t, b.conn.Flush())
	p := (&queue{broker: b, name: "s"}).probe(t, keys{"consumer": "c", "domain": "fake"})
	for _, want := range []float64{7, 7, 0} {
		assert.Equal(t, want, p.MustRead().Value)
	}
}

// NATS 2.9 also gives no time, and the starting member is often the nearest.
func TestTheLeaderIsHeardAfterABlankReply(t *testing.T) {
	t.Parallel()
	const named = `{"stream_name":"s","name":"c","created":"2026-01-01T00:00:00Z","num_ack_pending":0,`
	const blank = named + `"num_pending":0}`
	b := startBroker(t, "")
	b.respond(t, "starting", blank, blank, named+`"num_pending":7,"cluster":{"leader":"a"}}`)
	b.respond(t, "single", blank)
	for domain, want := range map[string]float64{"starting": 7, "single": 0} {
		p := (&queue{broker: b, name: "s"}).probe(t, keys{"consumer": "c", "domain": domain})
		for range 2 {
			assert.Equal(t, want, p.MustRead().Value)
		}
	}
}

func TestADistantServerIsAskedOnce(t *testing.T) {
	t.Parallel()
	q := startBroker(t, "").newQueue(t)
	p := q.probe(t, keys{"natsServers": scalertest.Relay(t, q.address, 600*time.Millisecond)})
	clientOf(t, p)
	const reads = 4
	for range reads {
		p.MustRead()
	}
	assert.Less(t, scalerConn(t, q).InMsgs, int64(2*reads))
}

func TestTheServersOwnDomainNeedsTheGrantWithoutADomain(t *testing.T) {
	t.Parallel()
	q := startBroker(t, `jetstream { domain: hub }, authorization { users: [
		{ user: admin, password: pw }
		{ user: plain, password: pw, permissions: { publish: "$JS.API.CONSUMER.INFO.>", subscribe: "_INBOX.>" } }
		{ user: domain, password: pw, permissions: { publish: "$JS.hub.API.CONSUMER.INFO.>", subscribe: "_INBOX.>" } }
	] }`, nats.UserInfo("admin", "pw")).newQueue(t)
	q.publish(t, "work", 3)
	awaitValue(t, q.probe(t, keys{"domain": "hub", "username": "plain", "password": "pw"}), 3)
	for _, c := range []struct{ user, domain, grant string }{{"domain", "hub", "$JS.API"}, {"plain", "edge", "$JS.edge.API"}} {
		_, err := q.probe(t, keys{"domain": c.domain, "username": c.user, "password": "pw"}).Read()
		require.ErrorIs(t, err, nats.ErrPermissionViolation)
		assert.ErrorContains(t, err, c.grant+".CONSUMER.INFO."+q.name+".workers")
	}
}

func TestDomains(t *testing.T) {
	t.Parallel()
	hub := startServer(t, `server_name: hub, leafnodes { listen: "127.0.0.1:-1" }, jetstream { domain: hub }`)
	varz, err := hub.Varz(nil)
	require.NoError(t, err)
	q := startBroker(t, fmt.Sprintf(`server_name: edge, jetstream { domain: edge }
		leafnodes { remotes: [{ url: "nats://127.0.0.1:%d" }] }`, varz.LeafNode.Port)).newQueue(t)
	q.publish(t, "work", 3)

	viaHub := keys{"natsServers": hub.ClientURL()}
	awaitValue(t, q.probe(t, viaHub, keys{"domain": "edge"}), 3)
	_, err = q.probe(t, viaHub).Read()
	require.ErrorContains(t, err, "stream not found")
	_, err = q.probe(t, viaHub, keys{"domain": "nowhere"}).Read()
	require.ErrorContains(t, err, "domain is wrong")
}

func TestABatchIsNotHeldUpByUnansweredConsumers(t *testing.T) {
	t.Parallel()
	q := startBroker(t, "").newQueue(t)
	q.publish(t, "work", 3)
	q.respond(t, "mute")
	p := q.probe(t)
	awaitValue(t, p, 3)
	var sources []scalers.Source
	for i := range 2 * batchWindow {
		sources = append(sources, &source{domain: "mute", stream: "s", consumer: fmt.Sprint(i)})
	}
	sources = append(sources, p.Parsed.Source)

	// Only the good source's result ends the batch.
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var good, failed atomic.Int64
	clientOf(t, p).ReadBatch(ctx, sources, func(_ int, s scalers.Sample, err error) {
		if err != nil {
			failed.Add(1)
			return
		}
		good.Add(int64(s.Waiting))
		cancel()
	})
	assert.EqualValues(t, 3, good.Load())
	assert.EqualValues(t, 2*batchWindow, failed.Load())
}

func clientOf(t *testing.T, p *scalertest.Probe) *client {
	t.Helper()
	c, err := p.Client(t.Context())
	require.NoError(t, err)
	return c.(*client)
}

func TestClusterGivesTheWholeBacklogOrAnError(t *testing.T) {
	t.Parallel()
	servers := startCluster(t)
	q := attach(t, servers[0]).newQueue(t, func(_ string, s *jetstream.StreamConfig, _ *jetstream.ConsumerConfig) { s.Replicas = 3 })
	q.publish(t, "work", 200)
	leader := func() *server.Server {
		for _, s := range servers {
			if s.Running() && s.JetStreamIsConsumerLeader(server.DEFAULT_GLOBAL_ACCOUNT, q.name, "workers") {
				return s
			}
		}
		return nil
	}
	// Each replica of the stream must have the messages before it can lead.
	for _, s := range servers {
		require.Eventually(t, func() bool {
			info, err := s.Jsz(nil)
			return err == nil && info.Messages == 200
		}, patience, tick)
	}

	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	var answers atomic.Int64
	var addresses []string
	for _, s := range servers {
		addresses = append(addresses, s.ClientURL())
		p := q.probe(t, keys{"natsServers": s.ClientURL()})
		awaitValue(t, p, 200)
		readers.Go(func() {
			for kit.Sleep(ctx, 200*time.Microsecond) {
				if answer, err := p.Read(); err == nil {
					assert.EqualValues(t, 200, answer.Sample.Backlog())
					answers.Add(1)
				}
			}
		})
	}
	defer readers.Wait()
	defer stop()
	for range 6 {
		var old *server.Server
		require.Eventually(t, func() bool { old = leader(); return old != nil }, patience, tick)
		require.Eventually(t, func() bool {
			_ = old.JetStreamStepdownConsumer(server.DEFAULT_GLOBAL_ACCOUNT, q.name, "workers") // it fails once another leads
			now := leader()
			return now != nil && now != old
		}, patience, 5*tick)
		before := answers.Load()
		require.Eventually(t, func() bool { return answers.Load() > before+3 }, patience, tick)
	}
	stop()

	// A dead follower in the list does not hide the leader.
	for _, s := range servers {
		if s != leader() {
			s.Shutdown()
			break
		}
	}
	for range 4 {
		awaitValue(t, q.probe(t, keys{"natsServers": strings.Join(addresses, ",")}), 200)
	}
}

// relay forwards connections to target, and drops all bytes once silent is set.
func relay(t *testing.T, target string, silent *atomic.Bool) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(to, from net.Conn) {
		defer to.Close()
		for buffer := make([]byte, 4096); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			if !silent.Load() {
				_, _ = to.Write(buffer[:n])
			}
		}
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", target); err == nil {
				go pass(near, far)
				go pass(far, near)
			}
		}
	}()
	return listener.Addr().String()
}

func TestALostLinkAsksForANewClient(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*queue, *atomic.Bool){
		"silent": func(_ *queue, silent *atomic.Bool) { silent.Store(true) },
		"dead":   func(q *queue, _ *atomic.Bool) { q.Shutdown() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			q := startBroker(t, "").newQueue(t)
			var silent atomic.Bool
			p := q.probe(t, keys{"natsServers": relay(t, q.address, &silent)})
			awaitValue(t, p, 0)
			woken := notify(t, p)
			awaitSubscribers(t, q, q.name+".work", 1)
			lose(q, &silent)
			await(t, woken)
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				_, err := p.Read()
				assert.ErrorIs(c, err, scalers.ErrDisconnected)
			}, patience, tick)
		})
	}
}

func TestASilentServerInTheListIsPassedOver(t *testing.T) {
	t.Parallel()
	q := startBroker(t, "").newQueue(t)
	var silent atomic.Bool
	silent.Store(true)
	mute := relay(t, q.address, &silent)
	for range 6 {
		// With no deadline, waiting for the silent one would never end.
		clientOf(t, q.probe(t, keys{"natsServers": mute + "," + q.address}))
	}
}
