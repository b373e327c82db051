package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

func TestThroughKEDA(t *testing.T) {
	t.Parallel()
	const jobs = 15 // three replicas' worth
	g, server, cluster := singleTarget(Start(t, Release())), harness.Serve(t), harness.StartCluster(t)

	// scales sends the jobs, and lets the pods start on them once there are three.
	scales := func(t *testing.T, source keys, send func(), next func(context.Context) error) {
		metadata := g.metadata(source)
		delete(metadata, "password")
		metadata["passwordFromEnv"] = "REDIS_PASSWORD"
		begin := make(chan struct{})
		var done atomic.Int64
		workload := cluster.Deploy(t, harness.Workload{
			Triggers: []harness.Trigger{server.Trigger("external-push", metadata)},
			Env:      map[string]string{"REDIS_PASSWORD": Password},
			Consumer: func(ctx context.Context) error {
				select {
				case <-begin:
				case <-ctx.Done():
				}
				for ctx.Err() == nil {
					if err := next(context.WithoutCancel(ctx)); err == nil {
						done.Add(1)
					} else if !errors.Is(err, redis.Nil) {
						return err
					}
				}
				return nil
			},
		})
		workload.WaitCondition(t, "Active", "False")
		assert.Zero(t, workload.Replicas(t))
		send()
		workload.WaitReplicas(t, 3)
		close(begin)
		workload.WaitReplicas(t, 0)
		assert.EqualValues(t, jobs, done.Load())
	}

	t.Run("list", func(t *testing.T) {
		t.Parallel()
		send := func() { g.do(t, append([]any{"RPUSH", "jobs"}, slices.Repeat([]any{"job"}, jobs)...)...) }
		scales(t, list("jobs"), send, func(ctx context.Context) error { return g.client.BLPop(ctx, time.Second, "jobs").Err() })
	})
	t.Run("stream", func(t *testing.T) {
		t.Parallel()
		stream := g.newStream(t, 0)
		scales(t, group(stream), func() { g.add(t, stream, 1, jobs) }, func(ctx context.Context) error {
			read, err := g.client.XReadGroup(ctx, &redis.XReadGroupArgs{
				Group: "workers", Consumer: rand.Text(), Streams: []string{stream, ">"}, Count: 1, Block: time.Second,
			}).Result()
			if err != nil {
				return err
			}
			return g.client.XAck(ctx, stream, "workers", read[0].Messages[0].ID).Err()
		})
	})
}
