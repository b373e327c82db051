package faults

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/e2e/rabbitmq"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	vhost = "faults"
	// quorumTick is how often a quorum queue tells the management API its length.
	quorumTick = 5 * time.Second
)

// A rabbitCluster is three nodes, each of which answers for every queue.
type rabbitCluster struct {
	*broker
	nodes rabbitmq.Cluster
	// AMQP cannot repeat a write safely, so none is under way while a node or a
	// leader is lost: writes hold writing, and faults take it from them.
	writing sync.RWMutex

	mu          sync.Mutex
	connections map[*rabbitmq.Broker]*amqp.Connection
}

func startRabbitMQ(t *testing.T) *broker {
	// With vhostName the keys differ, and say the same.
	b := &broker{vary: func(keys map[string]string) { keys["vhostName"] = vhost }}
	c := &rabbitCluster{broker: b, nodes: rabbitmq.StartCluster(t, rabbitmq.Options{}), connections: map[*rabbitmq.Broker]*amqp.Connection{}}
	t.Cleanup(c.disconnect)
	c.nodes[0].Call(t, http.MethodPut, "vhosts/"+vhost, nil)
	setPassword := func(t *testing.T, user, password string) {
		c.nodes[0].Call(t, http.MethodPut, "users/"+user, map[string]string{"password": password, "tags": "management"})
	}
	for _, user := range []string{"steady", "revocable", "quorum", "classic"} {
		setPassword(t, user, password)
		c.nodes[0].Call(t, http.MethodPut, "permissions/"+vhost+"/"+user, map[string]string{"configure": ".*", "read": "", "write": ""})
	}
	ofType := func(queueType string) kind {
		return kind{queueType, func(name string) store {
			// Both flowing queues start on the first node.
			return &rabbitQueue{t: t, cluster: c, name: name, queueType: queueType, home: c.nodes[[]int{0, 1, 0, 2}[len(b.queues)%4]]}
		}}
	}
	b.fill(t, ofType(amqp.QueueTypeQuorum), ofType(amqp.QueueTypeClassic))

	var loginLink link
	down := map[*rabbitmq.Broker]*periods{}
	for _, n := range c.nodes {
		down[n] = &periods{}
	}
	c.addRoutes(t, down, &loginLink)
	b.setPassword = func(t *testing.T, password string) {
		setPassword(t, "revocable", password)
		// RabbitMQ leaves open the AMQP connections that have logged in.
		kit.Sleep(t.Context(), settle)
		loginLink.reset(t)
	}
	b.faults = []fault{
		{"leader's node killed", func(t *testing.T, hold time.Duration) {
			victim := c.leader(t, b.queues[0])
			c.kill(t, victim, down[victim], hold)
		}},
		b.moved("quorum leaders", c.moveLeaders),
		{"leader's node frozen", func(t *testing.T, hold time.Duration) {
			victim := c.leader(t, b.queues[0])
			c.interrupt(t, func() { freeze(t, victim.Process, hold) })
		}},
	}
	return b
}

// addRoutes reads every queue through every node, in each way that the scaler has.
func (c *rabbitCluster) addRoutes(t *testing.T, down map[*rabbitmq.Broker]*periods, loginLink *link) {
	add := func(name, user string, keys map[string]string, targets []target, disturbed ...*periods) {
		r := c.route(name, merged(keys, map[string]string{"username": user, "password": password}), disturbed...)
		r.doubts = map[string]doubt{amqp.QueueTypeQuorum: {words: "while it elects a leader", lasts: 10 * time.Second, always: true}}
		if r.targets = targets; keys["managementHost"] != "none" {
			r.lags = map[string]time.Duration{amqp.QueueTypeQuorum: quorumTick}
			r.doubts[amqp.QueueTypeQuorum] = doubt{words: "have not settled", lasts: 15 * time.Second, echoes: 2 * time.Minute, nodesDown: slices.Collect(maps.Values(down))}
		}
	}
	overHTTP := func(addr string) map[string]string { return map[string]string{"host": "http://" + addr + "/" + vhost} }
	// Without managementHost, the scaler would look for the API on a port that is not ours.
	overAMQP := func(addr, management string) map[string]string {
		return map[string]string{"host": "amqp://" + addr + "/" + vhost, "managementHost": management}
	}
	quorum, classic := c.ofType(amqp.QueueTypeQuorum), c.ofType(amqp.QueueTypeClassic)
	pattern := func(name string, queues []*queue) target {
		return target{name + "-pattern", map[string]string{"scalerType": "rabbitmq", "queueName": "^" + name + "-", "useRegex": "true", "value": threshold}, queues}
	}
	// A pattern makes its client list the virtual host. A client with up to four
	// queues and no pattern asks for each by name, so those have users of their own.
	patterns := []target{pattern(amqp.QueueTypeQuorum, quorum), pattern(amqp.QueueTypeClassic, classic)}
	flowing := byName([]*queue{quorum[0], classic[0]})
	for i, n := range c.nodes {
		name := fmt.Sprint("node", i)
		add(name+"-http", "quorum", overHTTP(n.HTTP), byName(quorum), down[n])
		add(name+"-http", "classic", overHTTP(n.HTTP), byName(classic), down[n])
		add(name+"-listing", "steady", overHTTP(n.HTTP), slices.Concat(patterns, flowing), down[n])
		add(name+"-amqp", "steady", overAMQP(n.AMQP, "none"), nil, down[n])
		add(name+"-both", "steady", overAMQP(n.AMQP, "http://"+n.HTTP), byName(c.queues[:4]), down[n])
	}
	// Three servers on each of those would keep the nodes too busy to answer in time.
	for _, r := range c.routes {
		r.steadyOnly = true
	}
	// These avoid the first node, which is the one that the short form kills.
	one, other := c.nodes[1], c.nodes[2]
	add("proxied-http", "steady", overHTTP(c.link.add(t, one.HTTP)), slices.Concat(patterns, flowing), down[one], &c.linkDown)
	add("proxied-amqp", "steady", overAMQP(c.link.add(t, other.AMQP), "none"), flowing, down[other], &c.linkDown)
	add("login-http", "revocable", overHTTP(other.HTTP), flowing, down[other], &c.revoked)
	add("login-amqp", "revocable", overAMQP(loginLink.add(t, one.AMQP), "none"), flowing, down[one], &c.revoked)
}

func (c *rabbitCluster) ofType(queueType string) []*queue {
	return slices.DeleteFunc(slices.Clone(c.queues), func(q *queue) bool { return q.kind != queueType })
}

func (c *rabbitCluster) leader(t *testing.T, q *queue) *rabbitmq.Broker {
	return c.nodes.Leader(t, vhost, q.name)
}

// interrupt is disturb with the writes held back, until every quorum queue has a leader again.
func (c *rabbitCluster) interrupt(t *testing.T, do func()) {
	c.writing.Lock()
	defer c.writing.Unlock()
	quorum := c.ofType(amqp.QueueTypeQuorum)
	for _, q := range quorum {
		defer q.truth.stalled.begin(0)()
	}
	c.disturb(func() {
		do()
		for _, q := range quorum {
			c.leader(t, q)
		}
	})
}

// kill crashes a node and restarts it. In between, only the triggers that use the
// node or its classic queues may fail.
func (c *rabbitCluster) kill(t *testing.T, victim *rabbitmq.Broker, down *periods, hold time.Duration) {
	defer down.begin(recovery)()
	lost := slices.DeleteFunc(c.ofType(amqp.QueueTypeClassic), func(q *queue) bool { return q.store.(*rabbitQueue).home != victim })
	for _, q := range lost {
		defer q.disturbed.begin(recovery)()
	}
	c.interrupt(t, victim.Kill)
	kit.Sleep(t.Context(), hold+recovery)
	c.interrupt(t, func() {
		// A classic queue writes down its acknowledgements late, so a crash undoes some.
		for _, q := range lost {
			defer q.truth.redelivering.begin(0)()
		}
		victim.Restart(t)
		c.nodes.AwaitReady(t)
		for _, q := range lost {
			harness.Eventually(t, "the return of "+q.name, q.store.(*rabbitQueue).dropRedelivered)
		}
	})
}

// moveLeaders takes each quorum queue's leader out of its members, and adds it again, empty.
func (c *rabbitCluster) moveLeaders(t *testing.T) {
	c.interrupt(t, func() {
		for _, q := range c.ofType(amqp.QueueTypeQuorum) {
			old, replicas := c.leader(t, q), "queues/quorum/"+vhost+"/"+q.name+"/replicas/"
			old.Call(t, http.MethodDelete, replicas+"delete", map[string]string{"node": old.Name})
			harness.Eventually(t, "a new leader of "+q.name, func() error {
				if c.leader(t, q) == old {
					return fmt.Errorf("%s still leads", old.Name)
				}
				return nil
			})
			old.Call(t, http.MethodPost, replicas+"add", map[string]string{"node": old.Name})
		}
	})
}

// withChannel calls use with a new channel to a node.
func (c *rabbitCluster) withChannel(n *rabbitmq.Broker, use func(*amqp.Channel) error) error {
	connection, err := c.connect(n)
	if err != nil {
		return err
	}
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	return use(channel)
}

func (c *rabbitCluster) connect(n *rabbitmq.Broker) (*amqp.Connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if open := c.connections[n]; open != nil && !open.IsClosed() {
		return open, nil
	}
	connection, err := amqp.Dial(rabbitmq.URL("amqp", n.AMQP, vhost) + "?heartbeat=600")
	if err == nil {
		c.connections[n] = connection
	}
	return connection, err
}

func (c *rabbitCluster) disconnect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, connection := range c.connections {
		_ = connection.CloseDeadline(time.Now().Add(time.Second)) // its node may be gone
	}
}
