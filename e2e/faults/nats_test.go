package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

func startNATS(t *testing.T) *broker {
	b := &broker{vary: skipAddress("natsServers")}
	cluster := harness.StartNATS(t, harness.NATSOptions{Nodes: nodes, Config: fmt.Sprintf(
		"authorization {users: [{user: steady, password: %[1]q}, {user: revocable, password: %[1]q}]}", password)})
	var proxies []string
	var members []node
	for _, n := range cluster.Nodes {
		proxies = append(proxies, b.link.add(t, n.Addr))
		members = append(members, node{n.Process, n.Restart})
	}
	keys := func(servers, user string) map[string]string {
		return map[string]string{"natsServers": servers, "username": user, "password": password}
	}
	b.route("direct", keys(cluster.URL(), "steady"))
	b.route("proxied", keys(strings.Join(proxies, ","), "steady"), &b.linkDown)
	b.route("login", keys(cluster.URL(), "revocable"), &b.revoked)

	js := cluster.JetStream(t, nats.UserInfo("steady", password))
	b.fill(t, kind{"stream", func(name string) store { return &stream{name: name, js: js} }})
	b.setPassword = func(t *testing.T, password string) {
		for _, n := range cluster.Nodes {
			config, err := os.ReadFile(n.ConfigFile)
			require.NoError(t, err)
			config = regexp.MustCompile(`revocable, password: ".*"`).ReplaceAll(config, fmt.Appendf(nil, "revocable, password: %q", password))
			require.NoError(t, os.WriteFile(n.ConfigFile, config, 0o600))
			n.Signal(syscall.SIGHUP)
		}
	}
	stepDown := func(subject string) func(*testing.T) {
		return func(t *testing.T) {
			for _, q := range b.queues {
				harness.Eventually(t, "a leader of "+q.name+" to step down", func() error {
					reply, err := js.Conn().Request(fmt.Sprintf(subject, q.name), nil, 5*time.Second)
					if err == nil && !strings.Contains(string(reply.Data), `"success":true`) {
						err = errors.New(string(reply.Data))
					}
					return err
				})
			}
		}
	}
	b.faults = []fault{
		b.nodeKilled(members),
		b.moved("consumer leaders", stepDown("$JS.API.CONSUMER.LEADER.STEPDOWN.%[1]s.%[1]s")),
		b.moved("stream leaders", stepDown("$JS.API.STREAM.LEADER.STEPDOWN.%s")),
		b.nodeFrozen(members),
	}
	return b
}

// A stream is a store whose subject and consumer have the stream's name. Message n has sequence n+1.
type stream struct {
	name string
	js   jetstream.JetStream
}

func (s *stream) keys() map[string]string {
	return map[string]string{"scalerType": "nats-jetstream", "stream": s.name, "consumer": s.name, "lagThreshold": threshold}
}

func (s *stream) create(ctx context.Context) error {
	created, err := s.js.CreateStream(ctx, jetstream.StreamConfig{Name: s.name, Replicas: nodes, Duplicates: time.Hour})
	if err == nil {
		_, err = created.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: s.name, AckWait: 2 * time.Second})
	}
	return err
}

func (s *stream) remove(ctx context.Context) error {
	if err := s.js.DeleteStream(ctx, s.name); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return nil
}

func (s *stream) send(ctx context.Context, first, end int) error {
	for number := first; number < end; number++ {
		if _, err := s.js.Publish(ctx, s.name, []byte("work"), jetstream.WithMsgID(strconv.Itoa(number))); err != nil {
			return err
		}
	}
	return nil
}

// finish leaves later messages unacknowledged if it is handed any, so they still count.
func (s *stream) finish(ctx context.Context, _, end int) error {
	for {
		consumer, err := s.js.Consumer(ctx, s.name, s.name)
		if err != nil {
			return err
		}
		left := end - int(consumer.CachedInfo().AckFloor.Stream)
		if left <= 0 {
			return nil
		}
		batch, err := consumer.Fetch(left, jetstream.FetchMaxWait(time.Second))
		if err != nil {
			return err
		}
		for message := range batch.Messages() {
			if err := acknowledgeUpTo(ctx, message, end); err != nil {
				return err
			}
		}
	}
}

func acknowledgeUpTo(ctx context.Context, message jetstream.Msg, sequence int) error {
	metadata, err := message.Metadata()
	if err != nil || int(metadata.Sequence.Stream) > sequence {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return message.DoubleAck(ctx)
}

// probe wants a leader's answer, as a follower answers in an election too.
func (s *stream) probe(ctx context.Context) error {
	consumer, err := s.js.Consumer(ctx, s.name, s.name)
	if err != nil {
		return err
	}
	if cluster := consumer.CachedInfo().Cluster; cluster == nil || cluster.Leader == "" {
		return errors.New("the consumer has no leader")
	}
	return nil
}
