package explain_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/explain/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
	"github.com/backlog-scaler/backlog-scaler/server"
)

const objects = `
kind: ScaledObject
metadata: {name: billing, namespace: shop}
spec:
  maxReplicaCount: 3
  triggers:
    - type: cron
    - type: external-push
      metadata: &keys {scalerAddress: us, scalerType: memq, address: "$ADDRESS", passwordFromEnv: PASSWORD, queue: orders, target: 10}
    - type: external
      metadata: {scalerAddress: another-scaler}
---
kind: List
items:
  - kind: ScaledJob
    metadata: {name: mailer}
    spec:
      triggers:
        - {type: external, metadata: {<<: *keys, queue: mail}}
        - {type: external, metadata: {<<: *keys, passwordFromEnv: UNSET}}
`

func explainAll(t *testing.T) []*pb.Explanation {
	broker := memq.New(t)
	broker.Set("mail", 0)
	broker.SetSample("orders", scalers.Sample{
		Waiting: 40, InFlight: scalers.Known(2.0),
		Partitions: []scalers.Partition{{Name: "orders/0", Backlog: 42, Note: "from \x1b[2J\xff the start"}},
		Findings:   pagecache.Split{Origin: pagecache.FromAgent, TailLag: 30, DiskLag: 12, DiskBytes: 3 << 20, TimeToEviction: scalers.Known(90 * time.Second)}.Findings(),
	})
	registry, err := triggers.New([]scalers.Scaler{memq.Scaler()}, triggers.Access{}, server.DefaultConfig().Limits,
		slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	require.NoError(t, err)
	defer registry.Close()

	read, err := manifest.Read([]byte(os.Expand(objects, func(string) string { return broker.Keys("")["address"] })))
	require.NoError(t, err)
	getenv := func(name string) string { return map[string]string{"PASSWORD": memq.Password}[name] }
	explanations, skipped, err := explain.Objects(t.Context(), read, "default", explain.Local(registry, getenv))
	require.NoError(t, err)
	assert.Len(t, skipped, 2)
	return explanations
}

func TestText(t *testing.T) {
	var out strings.Builder
	require.NoError(t, explain.WriteText(&out, explainAll(t)))
	words := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"ScaledObject shop/billing, trigger 1: memq, orders Replicas 3 (active) Backlog 40 waiting, 2 in flight",
		"Tail lag 30 in the broker's cache Disk lag 12 on disk, 3 MiB Time to eviction 1m30s Cache split agent",
		"Partitions orders/0: 42 (from",
		"maxReplicaCount makes that 3 in place of",
		"ScaledJob default/mailer, trigger 0: memq, mail Replicas 0 (inactive)",
		`the variable "UNSET" is empty or not set here`,
	} {
		assert.Contains(t, words, want)
	}
	assert.NotContains(t, words, "\x1b")
}

func TestJSONKeepsZerosAndGivesAnErrorNoFigures(t *testing.T) {
	var out strings.Builder
	require.NoError(t, explain.WriteJSON(&out, explainAll(t)))
	var list []map[string]any
	require.NoError(t, json.Unmarshal([]byte(out.String()), &list))
	require.Len(t, list, 3)
	assert.Subset(t, list[0], map[string]any{"target": 10.0, "active": true, "replicas": 3.0, "waiting": 40.0})
	assert.Subset(t, list[1], map[string]any{"value": 0.0, "target": 10.0, "active": false, "replicas": 0.0, "trigger": 0.0})
	assert.Contains(t, list[2]["error"], "login refused")
	assert.NotContains(t, list[2], "value")
}

func TestActivationDoesNotHoldBackAWorkloadThatNeverSleeps(t *testing.T) {
	ask := func(context.Context, triggers.Ref) (*pb.Explanation, error) {
		return &pb.Explanation{Value: new(45.0), Target: new(10.0), Active: new(false), Replicas: new(int32(0))}, nil
	}
	for bounds, want := range map[string]int32{
		"minReplicaCount: 0": 0, "minReplicaCount: 1": 5, "minReplicaCount: 7": 7,
		"minReplicaCount: 1, maxReplicaCount: 3": 3, "minReplicaCount: 1, idleReplicaCount: 0": 0,
	} {
		read, err := manifest.Read([]byte("{kind: ScaledObject, spec: {triggers: [{type: external}], " + bounds + "}}"))
		require.NoError(t, err)
		explanations, _, err := explain.Objects(t.Context(), read, "default", ask)
		require.NoError(t, err)
		assert.Equal(t, want, explanations[0].GetReplicas(), bounds)
	}
}
