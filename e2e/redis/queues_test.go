package redis

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

func TestCelery(t *testing.T) {
	t.Parallel()
	server := Start(t, Release())
	g := singleTarget(server)
	python := func(transportOptions string, args ...string) harness.Command {
		command := Celery(t, server, args...)
		command.Env = append(command.Env, "TRANSPORT_OPTIONS="+transportOptions)
		return command
	}
	celery := keys{"queueFormat": "celery"}

	harness.Run(t, python("{}", "tasks.py", `{"priority": 0}`, `{"priority": 3}`, `{"priority": 6}`, `{"priority": 9}`,
		`{"queue": "video"}`, `{"queue": "video"}`, `{"queue": "video", "countdown": 86400}`))
	assert.Equal(t, 4, g.backlog(t, list("celery"), celery))
	assert.Equal(t, 1, g.backlog(t, list("celery")), "the plain list holds one priority")

	harness.Run(t, python(`{"global_keyprefix": "app:", "sep": ":", "priority_steps": [0, 1, 2]}`, "tasks.py", `{}`, `{"priority": 1}`, `{"priority": 9}`))
	assert.Equal(t, 3, g.backlog(t, list("celery"), celery, keys{"keyPrefix": "app:", "prioritySeparator": ":", "prioritySteps": "0,1,2"}))

	// The worker runs two tasks, holds others in reserve, and holds some until they are due.
	var tasks []string
	for options, n := range map[string]int{
		`{"queue": "media", "routing_key": "media.clip.hd"}`:                   5,
		`{"queue": "reports", "exchange": "office", "routing_key": "monthly"}`: 3,
		`{"queue": "later", "naive_eta": 1800}`:                                50,
	} {
		tasks = append(tasks, slices.Repeat([]string{options}, n)...)
	}
	harness.Run(t, python("{}", append([]string{"tasks.py"}, tasks...)...))
	worker := harness.Start(t, python("{}", "-m", "celery", "--app", "tasks", "worker", "--queues", "video,media,reports,later",
		"--pool", "threads", "--concurrency", "2", "--prefetch-multiplier", "10", "--without-gossip", "--without-mingle", "--without-heartbeat"))
	worker.Await(t, "the tasks to be taken", func() error {
		if n := server.Do(t, "HLEN", "unacked"); n != int64(61) {
			return fmt.Errorf("it holds %d", n)
		}
		return nil
	})
	for queue, want := range map[string][]float64{"video": {0, 2, 1}, "media": {0, 5, 0}, "reports": {0, 3, 0}, "later": {0, 0, 50}, "celery": {4, 0, 0}} {
		s := g.probe(t, list(queue), celery).MustRead().Sample
		assert.Equal(t, want, []float64{s.Waiting, s.InFlight.Value, s.Stuck}, queue)
		assert.Empty(t, s.KeepAwake, queue)
	}
	assert.Equal(t, 1, g.probe(t, list("later"), celery).MustRead().Replicas)
	assert.Zero(t, g.waitingOnly(t, list("media"), celery))
	worker.Kill()
	awaitBacklog(t, g.probe(t, list("media"), celery, g.distant(t)), 5)

	t.Run("a hundred thousand held", func(t *testing.T) { manyHeld(t, server) })

	g.do(t, "DEL", "_kombu.binding.topics")
	assert.True(t, g.probe(t, list("media"), celery).MustRead().Active, "a task that cannot be placed")
}

// manyHeld copies, under another prefix, tasks that a real worker has held.
func manyHeld(t *testing.T, server *Server) {
	const running, scheduled = 200, 99_800
	payloads := map[string]string{}
	for _, payload := range server.Do(t, "HVALS", "unacked").([]any) {
		for _, queue := range []string{"monthly", "later"} {
			if payload := payload.(string); strings.HasSuffix(payload, `"`+queue+`"]`) {
				payloads[queue] = payload
			}
		}
	}
	server.Do(t, "COPY", "_kombu.binding.office", "many:_kombu.binding.office")
	hold := func(payload string, n int) {
		server.Do(t, "EVAL", `for i = 1, ARGV[3] do redis.call("HSET", KEYS[1], ARGV[2] .. i, ARGV[1]) end return 1`, 1, "many:unacked", payload, rand.Text()+"-tag-", n)
	}
	hold(payloads["later"], scheduled)
	hold(payloads["monthly"], running)

	p := singleTarget(server).probe(t, list("reports"), keys{"queueFormat": "celery", "keyPrefix": "many:"})
	awaitExactly := func(want int) (sent int) {
		began, before := time.Now(), server.Stat(t, "total_net_output_bytes")
		harness.Eventually(t, "a count", func() error {
			answer, err := p.Read()
			if err == nil {
				require.EqualValues(t, want, answer.Sample.InFlight.Value, "a count is whole, or an error")
			}
			return err
		})
		sent = server.Stat(t, "total_net_output_bytes") - before
		t.Logf("%d in flight took %v and %d bytes", want, time.Since(began), sent)
		return sent
	}
	first := awaitExactly(running)
	hold(payloads["monthly"], 7)
	assert.Less(t, awaitExactly(running+7), first/5, "payloads are fetched once")
}

func TestBullMQ(t *testing.T) {
	t.Parallel()
	// Before BullMQ 5, a flow has no global concurrency to cap it.
	for bullMQ, flowReplicas := range map[string]int{"bullmq@6.9.0": 2, "bullmq@5.58.0": 2, "bullmq@4.18.3": 3, "bullmq@3.16.2": 3} {
		t.Run(bullMQ, func(t *testing.T) {
			t.Parallel()
			packages := []string{bullMQ, "ioredis@5.7.0"}
			dir := harness.Install(t, "node-"+cacheName(packages), func(dir string) {
				harness.Run(t, harness.Command{
					Path: harness.Need(t, "npm", "install BullMQ"),
					Args: append([]string{"install", "--prefix", dir, "--ignore-scripts", "--omit=optional", "--no-audit", "--no-fund"}, packages...),
				})
			})
			server := Start(t, Release())
			host, port := server.hostPort()
			harness.Run(t, harness.Command{
				Path: harness.Need(t, "node", "run BullMQ"), Args: []string{filepath.Join("testdata", "jobs.cjs"), host, port, Password},
				Env: []string{"NODE_PATH=" + filepath.Join(dir, "node_modules")},
			})
			for _, c := range []struct {
				keys              keys
				backlog, replicas int
			}{
				{list("mail"), 5, 5},
				{keys{"listName": "paused", "keyPrefix": "{app}"}, 10, 1},
				{list("flow"), 3, flowReplicas},
				{list("tomorrow"), 0, 0},
				{list("urgent"), 1, 1},
				{list("jumped"), 2, 2},
				{list("long"), 200, 200},
			} {
				answer := singleTarget(server).probe(t, c.keys, keys{"queueFormat": "bullmq", "listLength": "1"}).MustRead()
				assert.EqualValues(t, c.backlog, answer.Sample.Backlog(), c.keys)
				assert.Equal(t, c.replicas, answer.Replicas, c.keys)
			}
			assert.EqualValues(t, 4, singleTarget(server).waitingOnly(t, list("mail"), keys{"queueFormat": "bullmq"}))
		})
	}
}
