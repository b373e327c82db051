package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

func startKafka(t *testing.T) *broker {
	b := &broker{vary: skipAddress("bootstrapServers")}
	var loginLink link
	kafka := harness.StartKafka(t, harness.KafkaOptions{
		Nodes:      nodes,
		Users:      map[string]string{"steady": password, "revocable": password},
		Properties: map[string]string{"broker.heartbeat.interval.ms": "1000", "broker.session.timeout.ms": "5000"},
		Advertise: func(listener harness.Listener, addr string) string {
			switch listener {
			case harness.SASLPlaintext:
				return b.link.add(t, addr)
			case harness.SASLTLS:
				return loginLink.add(t, addr)
			}
			return addr
		},
	})
	b.route("direct", map[string]string{"bootstrapServers": kafka.Bootstrap(harness.Plaintext)})
	b.route("proxied", map[string]string{
		"bootstrapServers": kafka.Bootstrap(harness.SASLPlaintext), "sasl": "plaintext", "username": "steady", "password": password,
	}, &b.linkDown)
	b.route("login", map[string]string{
		"bootstrapServers": kafka.Bootstrap(harness.SASLTLS), "sasl": "scram_sha512", "username": "revocable", "password": password,
		"tls": "enable", "ca": kafka.CA.CertPEM,
	}, &b.revoked)
	var members []node
	for _, n := range kafka.Nodes {
		members = append(members, node{n.Process, n.Restart})
	}
	b.fill(t, kind{"topic", func(name string) store {
		client := kafka.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
		return &topic{name: name, producer: client, admin: kadm.NewClient(client), witness: kadm.NewClient(kafka.Client(t))}
	}})
	for _, q := range b.queues {
		q.truth.failingOver = &b.disturbed
	}
	b.setPassword = func(t *testing.T, password string) {
		harness.Eventually(t, "a new password", func() error {
			altered, err := kafka.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{
				{User: "revocable", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password},
			})
			return errors.Join(err, altered.Error())
		})
		// Kafka leaves open the connections that have logged in.
		kit.Sleep(t.Context(), settle)
		loginLink.reset(t)
	}
	b.faults = []fault{
		b.nodeKilled(members),
		b.moved("partition leaders", func(t *testing.T) {
			for _, q := range b.queues {
				moveLeaders(t, kafka.Admin, q.name)
			}
		}),
		b.moved("group coordinators", func(t *testing.T) { moveLeaders(t, kafka.Admin, "__consumer_offsets") }),
		b.nodeFrozen(members),
	}
	return b
}

// moveLeaders gives each partition of a topic to another of its replicas.
func moveLeaders(t *testing.T, admin *kadm.Client, topic string) {
	describe := func() (kadm.TopicDetail, error) {
		metadata, err := admin.Metadata(t.Context(), topic)
		return metadata.Topics[topic], errors.Join(err, metadata.Topics.Error())
	}
	var plan kadm.AlterPartitionAssignmentsReq
	var all kadm.TopicsSet
	harness.Eventually(t, "the replicas of "+topic, func() error {
		detail, err := describe()
		for id, p := range detail.Partitions {
			next := slices.Index(p.Replicas, p.Leader) + 1
			plan.Assign(topic, id, slices.Concat(p.Replicas[next:], p.Replicas[:next]))
			all.Add(topic, id)
		}
		return err
	})
	harness.Eventually(t, "new leaders of "+topic, func() error {
		if _, err := admin.AlterPartitionAssignments(t.Context(), plan); err != nil {
			return err
		}
		if _, err := admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, all); err != nil {
			return err
		}
		detail, err := describe()
		for id, p := range detail.Partitions {
			if want := plan[topic][id][0]; p.Leader != want {
				return fmt.Errorf("node %d leads partition %d, not node %d", p.Leader, id, want)
			}
		}
		return err
	})
}

// A topic is a store whose group has the topic's name. Its messages go round the partitions.
type topic struct {
	name           string
	producer       *kgo.Client
	admin, witness *kadm.Client
}

func (k *topic) keys() map[string]string {
	return map[string]string{"scalerType": "kafka", "topic": k.name, "consumerGroup": k.name, "offsetResetPolicy": "earliest", "lagThreshold": threshold}
}

func (k *topic) create(ctx context.Context) error {
	if _, err := k.admin.CreateTopic(ctx, partitions, nodes, nil, k.name); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	ends, err := k.admin.ListEndOffsets(ctx, k.name)
	return errors.Join(err, ends.Error())
}

func (k *topic) remove(ctx context.Context) error {
	// The producer would otherwise insist on the old topic's id.
	defer k.producer.PurgeTopicsFromClient(k.name)
	if _, err := k.admin.DeleteTopic(ctx, k.name); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return errors.Join(err, errors.New("the topic was still there"))
	}
	return nil
}

// send relies on the idempotent producer, which retries until ctx ends.
func (k *topic) send(ctx context.Context, first, end int) error {
	var records []*kgo.Record
	for number := first; number < end; number++ {
		records = append(records, &kgo.Record{Topic: k.name, Partition: int32(number % partitions), Value: []byte("work")})
	}
	return k.producer.ProduceSync(ctx, records...).FirstErr()
}

func (k *topic) finish(ctx context.Context, _, end int) error {
	var offsets kadm.Offsets
	for partition := range partitions {
		offsets.AddOffset(k.name, int32(partition), int64((end-partition+partitions-1)/partitions), -1)
	}
	return k.admin.CommitAllOffsets(ctx, k.name, offsets)
}

func (k *topic) probe(ctx context.Context) error {
	ends, endsErr := k.witness.ListEndOffsets(ctx, k.name)
	commits, commitsErr := k.witness.FetchOffsets(ctx, k.name)
	return errors.Join(endsErr, ends.Error(), commitsErr, commits.Error())
}
