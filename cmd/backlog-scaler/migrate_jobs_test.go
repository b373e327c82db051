package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
)

// jobKeys migrates a ScaledObject as a ScaledJob with that scalingStrategy, and returns its trigger's keys.
func jobKeys(t *testing.T, object, strategy string) map[string]string {
	job := strings.Replace(strings.Replace(object, "ScaledObject", "ScaledJob", 1), "spec:\n", "spec:\n  scalingStrategy: {"+strategy+"}\n", 1)
	out, report, err := runMigrate(t, job, "--set", "nats-jetstream.natsServers=nats:4222", "-")
	require.NoError(t, err)
	require.Contains(t, report, " 0 left alone", job)
	again, _, err := runMigrate(t, out, "-")
	require.NoError(t, err)
	assert.Equal(t, out, again, "a further run")
	objects, err := manifest.Read([]byte(out))
	require.NoError(t, err)
	return objects[0].Spec.Triggers[0].Metadata
}

// added lists the keys that a strategy adds to what the default one gets.
func added(t *testing.T, object, strategy string) string {
	plain := jobKeys(t, object, "")
	var entries []string
	for key, value := range jobKeys(t, object, strategy) {
		if plain[key] != value {
			entries = append(entries, key+"="+value)
		}
	}
	slices.Sort(entries)
	return strings.Join(entries, " ")
}

const (
	leftOut     = "countInFlight=false"
	fresh       = "sampleInterval=0"
	streamGroup = `address: "redis:6379", stream: s, consumerGroup: g`
)

func TestMigrateLeavesOutWorkInFlightWhereTheBuiltInDid(t *testing.T) {
	const sqs = migrateSQS + ", awsAccessKeyIDFromEnv: I, awsSecretAccessKeyFromEnv: S"
	for _, c := range []struct{ triggerType, metadata, parameters, want string }{
		{"redis", `address: "redis:6379", listName: l`, "", leftOut},
		{"redis-cluster", `listName: l`, "?", leftOut},
		{"redis-sentinel", `listName: l`, "?", leftOut},
		{"redis-streams", streamGroup + `, lagCount: "1"`, "", leftOut},
		{"redis-cluster-streams", streamGroup + `, lagCount: "1", pendingEntriesCount: "1"`, "", leftOut},
		{"redis-sentinel-streams", streamGroup + `, lagCount: "1"`, "sentinelMaster", leftOut},
		{"redis-streams", `address: "redis:6379", stream: s, lagCount: "1"`, "", fresh},
		{"rabbitmq", `host: "amqp://rabbit", queueName: q`, "", leftOut},
		{"rabbitmq", `host: "amqps://rabbit", protocol: auto, queueName: q, mode: QueueLength, value: "1"`, "", leftOut},
		{"rabbitmq", `protocol: amqp, queueName: q`, "host", leftOut},
		{"rabbitmq", `hostFromEnv: H, queueName: q, excludeUnacknowledged: "true"`, "", leftOut},
		{"rabbitmq", `host: "https://rabbit", queueName: q`, "", fresh},
		{"rabbitmq", `hostFromEnv: H, protocol: http, queueName: q`, "", fresh},
		{"rabbitmq", `hostFromEnv: H, queueName: q, mode: MessageRate, value: "1"`, "", fresh},
		{"rabbitmq", `hostFromEnv: H, queueName: q`, "", "managementHost=none " + fresh},
		{"rabbitmq", `protocol: auto, queueName: q`, "?", "managementHost=none " + fresh},
		{"aws-sqs-queue", sqs + `, scaleOnInFlight: "false"`, "", leftOut},
		{"aws-sqs-queue", sqs, "", fresh},
		{"kafka", migrateKafka, "", fresh},
		{"nats-jetstream", migrateNATS, "", fresh},
		{"azure-servicebus", "queueName: q", "connection", fresh},
		{"gcp-pubsub", "subscriptionName: s, credentialsFromEnv: C", "", fresh},
		{"solace-event-queue", migrateSolace, "username password", fresh},
		{"postgresql", `connectionFromEnv: C, query: SELECT 1, targetQueryValue: "1"`, "", fresh},
		{"mysql", `connectionStringFromEnv: C, query: SELECT 1, queryValue: "1"`, "", fresh},
		{"prometheus", migratePrometheus, "", fresh},
	} {
		object := builtInTrigger(c.triggerType, c.metadata, append([]string(nil), strings.Fields(c.parameters)...)...)
		assert.Equal(t, c.want, added(t, object, "strategy: accurate"), c)

		// A run that knew nothing of strategies left it like this.
		earlier, _, err := runMigrate(t, object, "--set", "nats-jetstream.natsServers=nats:4222", "-")
		require.NoError(t, err)
		assert.Equal(t, c.want, added(t, earlier, "strategy: eager"), c)
	}
}

func TestMigrateKnowsWhichStrategiesSubtractRunningJobs(t *testing.T) {
	object := builtInTrigger("redis-streams", streamGroup+`, lagCount: "1"`)
	for strategy, want := range map[string]string{
		"strategy: default": "",
		"strategy: eager":   leftOut,
		`strategy: custom, customScalingRunningJobPercentage: "0.5"`: leftOut,
		"strategy: custom, customScalingQueueLengthDeduction: 1":     "", // KEDA uses the default
	} {
		assert.Equal(t, want, added(t, object, strategy), strategy)
	}
}

func TestMigrateKeepsAJobsOwnChoices(t *testing.T) {
	object := builtInTrigger("external", `scalerAddress: "scaler:9090", scalerType: redis-streams, countInFlight: "true", `+streamGroup)
	assert.Equal(t, "true", jobKeys(t, object, "strategy: accurate")["countInFlight"])
	object = builtInTrigger("external", `scalerAddress: "scaler:9090", scalerType: kafka, sampleInterval: 1m, `+migrateKafka)
	assert.Empty(t, added(t, object, "strategy: accurate"))
}

func TestMigrateLeavesJobsThatItCannotKeepTheSame(t *testing.T) {
	for object, why := range map[string]string{
		builtInTrigger("redis-streams", streamGroup):                                                    "use lagCount",
		builtInTrigger("redis-streams", streamGroup+`, pendingEntriesCount: "1"`):                       "use lagCount",
		builtInTrigger("external", `scalerAddress: "s:1", scalerType: rabbitmq, connectionRef: shared`): `add countInFlight: "false"`,
	} {
		job := strings.Replace(object, "ScaledObject", "ScaledJob", 1) + "  scalingStrategy: {strategy: accurate}\n"
		out, report, err := runMigrate(t, job, "-")
		require.NoError(t, err)
		assert.Equal(t, job, out)
		assert.Contains(t, report, why)
	}
}
