package keda

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// The default lagThreshold is 10.
const messages, replicas = 40, 4

// A broker is one Kafka or NATS server.
type broker struct {
	queue   func(t testing.TB, name string) harness.Queue
	kill    func()
	restart func(t testing.TB)
}

func startKafka(t *testing.T) broker {
	kafka := harness.StartKafka(t, harness.KafkaOptions{})
	return broker{kafka.Queue, kafka.Nodes[0].Kill, kafka.Nodes[0].Restart}
}

func startNATS(t *testing.T) broker {
	nats := harness.StartNATS(t, harness.NATSOptions{})
	return broker{nats.Queue, nats.Nodes[0].Kill, nats.Nodes[0].Restart}
}

// world is what all scenarios share. One server serves them all, so the outages
// also show that a dead broker disturbs no other.
type world struct {
	*harness.Cluster
	server *harness.Server
}

func TestKEDA(t *testing.T) {
	w := world{server: harness.Serve(t), Cluster: harness.StartCluster(t)}
	t.Run("brokers", w.brokers)
	// This restarts KEDA's operator, so it has the cluster to itself.
	t.Run("our own faults", func(t *testing.T) { ourOwnFaults(t, w.Cluster) })
}

func (w world) brokers(t *testing.T) {
	w.useUpSpecStreams(t)

	// The scenarios mostly wait, so they all run at once whatever -parallel says.
	var scenarios sync.WaitGroup
	defer scenarios.Wait()
	for name, start := range map[string]func(*testing.T) broker{"kafka": startKafka, "nats": startNATS} {
		run := func(scenario string, test func(*testing.T)) {
			scenarios.Go(func() { t.Run(name+"/"+scenario, test) })
		}
		run("outage", func(t *testing.T) { w.outage(t, start(t)) })
		shared := start(t)
		for _, kind := range []string{"external", "external-push"} {
			run(kind, func(t *testing.T) { w.fromZeroAndBack(t, kind, shared.queue(t, kind)) })
		}
		run("wake without a poll", func(t *testing.T) { w.wakeWithoutPoll(t, shared.queue(t, "wake")) })
		run("ScaledJob", func(t *testing.T) { w.scaledJob(t, shared.queue(t, "jobs")) })
	}
}

// useUpSpecStreams opens them until the server ends one, as it then will each of
// KEDA's. The other packages' tests have theirs kept open.
func (w world) useUpSpecStreams(t *testing.T) {
	client := harness.Dial(t, w.server.Addr)
	ref := harness.Ref("filler", map[string]string{"scalerType": "kafka", "bootstrapServers": harness.Addr(t), "consumerGroup": "filler"})
	endings := make(chan error, 1000)
	harness.Eventually(t, "a spec stream to be ended", func() error {
		for range 8 {
			stream, err := client.StreamMetricSpec(t.Context(), ref)
			require.NoError(t, err)
			_, err = stream.Recv()
			require.NoError(t, err)
			go func() {
				_, err := stream.Recv()
				endings <- err
			}()
		}
		if len(endings) == 0 {
			return errors.New("all are open")
		}
		return nil
	})
	require.Equal(t, codes.Unimplemented, status.Code(<-endings))
}

func (w world) workload(kind string, queue harness.Queue, consumer harness.Consumer, spec map[string]any) harness.Workload {
	return harness.Workload{Triggers: []harness.Trigger{w.server.Trigger(kind, queue.Metadata)}, Consumer: consumer, Spec: spec}
}

func (w world) fromZeroAndBack(t *testing.T, kind string, queue harness.Queue) {
	crew := newCrew(queue)
	scaled := w.Deploy(t, w.workload(kind, queue, crew.serve, nil))
	scaled.WaitCondition(t, "Active", "False")
	scaled.HoldsReplicas(t, 0, 3*time.Second)

	queue.Send(t, messages)
	scaled.WaitReplicas(t, replicas)
	scaled.HoldsReplicas(t, replicas, 5*time.Second)

	crew.drain(t, messages)
	scaled.WaitReplicas(t, 0)
}

func (w world) wakeWithoutPoll(t *testing.T, queue harness.Queue) {
	scaled := w.Deploy(t, w.workload("external-push", queue, nil, map[string]any{"pollingInterval": 3600}))
	// Not Active: KEDA can overwrite that condition from its only poll.
	scaled.WaitCondition(t, "Ready", "True")
	scaled.HoldsReplicas(t, 0, 5*time.Second)

	queue.Send(t, 1)
	scaled.WaitReplicas(t, 1)
}

func (w world) scaledJob(t *testing.T, queue harness.Queue) {
	crew := newCrew(queue)
	scaled := w.DeployJob(t, w.workload("external", queue, crew.job, map[string]any{"pollingInterval": 2}))
	scaled.WaitCondition(t, "Active", "False")
	noJobs := func() error {
		if running := scaled.Running(); running > 0 {
			return fmt.Errorf("%d are running", running)
		}
		return nil
	}
	harness.Holds(t, 3*time.Second, "no jobs", noJobs)

	// KEDA counts jobs in a cache, so it may start more than it was asked for.
	atLeast := func(count func() int) func() error {
		return func() error {
			if got := count(); got < replicas {
				return fmt.Errorf("%d of %d", got, replicas)
			}
			return nil
		}
	}
	queue.Send(t, messages)
	harness.Eventually(t, "jobs to run", atLeast(scaled.Running))

	crew.drain(t, messages)
	harness.Eventually(t, "jobs to succeed", atLeast(scaled.Succeeded))
	scaled.WaitCondition(t, "Active", "False")
	harness.Eventually(t, "the last job to end", noJobs)
}

func (w world) outage(t *testing.T, b broker) {
	const fallbackReplicas = replicas + 3
	queue := b.queue(t, "outage")
	crew := newCrew(queue)
	queue.Send(t, messages)
	plain := w.deployAwake(t, w.workload("external-push", queue, crew.serve, nil))
	fallback := w.Deploy(t, w.workload("external-push", queue, nil, withFallback(2, fallbackReplicas)))
	plain.WaitReplicas(t, replicas)
	fallback.WaitReplicas(t, replicas)

	b.kill()
	plain.WaitCondition(t, "Ready", "False")
	// Its HPA must get a metric although the broker has never answered for it.
	latecomer := w.Deploy(t, w.workload("external", queue, nil, nil))
	// This outlasts the HPA's stabilization window.
	plain.HoldsReplicas(t, replicas, 12*time.Second)
	fallback.WaitCondition(t, "Fallback", "True")
	fallback.WaitReplicas(t, fallbackReplicas)
	// KEDA still sees an error, and not an idle queue, so no cooldown would end.
	plain.WaitCondition(t, "Ready", "False")

	b.restart(t)
	plain.WaitCondition(t, "Ready", "True")
	fallback.WaitCondition(t, "Fallback", "False")
	all := []*harness.Scaled{plain, fallback, latecomer}
	for _, scaled := range all {
		scaled.WaitReplicas(t, replicas)
	}
	plain.Edit(t, map[string]any{"cooldownPeriod": 5})
	crew.drain(t, messages)
	for _, scaled := range all {
		scaled.WaitReplicas(t, 0)
	}
}
