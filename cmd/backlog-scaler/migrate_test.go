package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/backlog-scaler/backlog-scaler/internal/cli"
)

func runMigrate(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	var out, report bytes.Buffer
	err = program().Run(t.Context(), append([]string{"migrate"}, args...), cli.Console{In: strings.NewReader(stdin), Out: &out, Err: &report})
	return out.String(), report.String(), err
}

// builtInTrigger is a ScaledObject with one trigger. Any parameters come from a
// TriggerAuthentication, which is left out of the text if they are just "?".
func builtInTrigger(triggerType, metadata string, parameters ...string) string {
	text := "apiVersion: keda.sh/v1alpha1\nkind: ScaledObject\nmetadata: {name: o}\nspec:\n  triggers:\n" +
		"  - type: " + triggerType + "\n    metadata: {" + metadata + "}\n"
	if parameters != nil {
		text += "    authenticationRef: {name: login}\n"
	}
	if parameters != nil && parameters[0] != "?" {
		text += "---\napiVersion: keda.sh/v1alpha1\nkind: TriggerAuthentication\nmetadata: {name: login}\nspec:\n  secretTargetRef:\n"
		for _, parameter := range parameters {
			text += "  - {parameter: " + parameter + ", name: s, key: k}\n"
		}
	}
	return text
}

const (
	migrateKafka      = `bootstrapServers: "kafka:9092", consumerGroup: g, topic: t`
	migrateNATS       = `natsServerMonitoringEndpoint: "nats:8222", account: $G, stream: s, consumer: c, useHttps: "false"`
	migratePrometheus = `serverAddress: "http://prometheus:9090", query: "sum(x)", threshold: "9"`
	migrateSQS        = `queueURL: "https://sqs.eu-west-1.amazonaws.com/123456789012/q", awsRegion: eu-west-1`
	migrateSolace     = `solaceSempBaseURL: "http://solace:8080", messageVpn: v, queueName: q, messageCountTarget: "9"`
)

func TestMigrateConvertsEveryType(t *testing.T) {
	converted := map[string]bool{}
	for _, c := range []struct {
		triggerType, metadata, parameters, want string
	}{
		{"kafka", migrateKafka, "", "scalerType: kafka"},
		{"apache-kafka", `bootstrapServers: "kafka:9092", consumerGroup: g, topic: "orders,refunds"`, "", "scalerType: apache-kafka"},
		{"apache-kafka", migrateKafka + ", sasl: aws_msk_iam, tls: enable, awsRegion: eu-west-1", "awsAccessKeyID awsSecretAccessKey", "awsRegion: eu-west-1"},
		{"kafka", migrateKafka + `, sasl: scram_sha512, tls: enable, unsafeSsl: "true"`, "?", `tlsSkipVerify: "true"`},
		{"kafka", migrateKafka, "sasl username password tls ca cert key", "triggerAuthentication: login"},
		{"kafka", migrateKafka + ", sasl: plaintext", "username password ca", "tls: disable"},
		{"kafka", migrateKafka, "username password", "sasl: none"},
		{"kafka", `bootstrapServersFromEnv: B, consumerGroupFromEnv: G, partitionLimitation: "1", awsRegion: x`, "", "FromEnv: G}"},
		{"nats-jetstream", migrateNATS, "", `natsServers: "nats:4222", account: $G, stream: s, consumer: c}`},
		{"rabbitmq", `hostFromEnv: H, queueName: q, mode: MessageRate, value: "9"`, "", ""},
		{"rabbitmq", `protocol: amqp, queueName: q, queueLength: "9"`, "host", ""},
		{"rabbitmq", `queueName: q, unsafeSsl: "true"`, "?", `tlsSkipVerify: "true"`},
		{"rabbitmq", `host: "amqp://rabbit", queueName: q, unsafeSsl: "true"`, "", "tls: disable"},
		{"redis", `address: "redis:6379", listName: l, enableTLS: "true", passwordFromEnv: P`, "", `tls: "enable"`},
		{"redis", `hostFromEnv: H, portFromEnv: P, listName: l`, "", ""},
		{"redis-cluster", `listName: l`, "?", ""},
		{"redis-sentinel", `addresses: "a:1, b:2", sentinelMaster: m, listName: l`, "password sentinelPassword", ""},
		{"redis-streams", `addressFromEnv: A, stream: s, consumerGroup: g, lagCount: "0", streamLength: "2", pendingEntriesCount: "9"`, "", `g, pendingEntriesCount: "9"}`},
		{"redis-cluster-streams", `hosts: "a, b", ports: "1, 2", stream: s, lagCount: "2", streamLength: "9"`, "", `s, streamLength: "9"}`},
		{"redis-sentinel-streams", `stream: s, consumerGroup: g, pendingEntriesCount: "2", lagCount: "9"`, "?", `g, lagCount: "9"}`},
		{"postgresql", `connectionFromEnv: C, query: SELECT 1, targetQueryValue: "1.5"`, "", ""},
		{"postgresql", `host: db, port: "5432", userName: u, dbName: d, sslmode: disable, query: SELECT 1, targetQueryValue: "1"`, "password", ""},
		{"mysql", `query: SELECT 1, queryValue: "1"`, "connectionString", ""},
		{"mysql", `query: SELECT 1, queryValue: "1"`, "?", ""},
		{"prometheus", migratePrometheus + ", metricName: old", "", `ignoreNullValues: "true"`},
		{"prometheus", migratePrometheus + `, authModes: bearer, unsafeSsl: "true"`, "bearerToken", "tls: disable"},
		{"prometheus", migratePrometheus + `, authModes: basic`, "?", ""},
		{"aws-sqs-queue", migrateSQS, "awsAccessKeyID awsSecretAccessKey", ""},
		{"aws-sqs-queue", migrateSQS + `, awsAccessKeyIDFromEnv: I, awsSecretAccessKeyFromEnv: S, unsafeSsl: "true"`, "", "FromEnv: S}"},
		{"azure-servicebus", `queueName: q, namespace: mine`, "connection", ""},
		{"gcp-pubsub", `subscriptionName: s, credentialsFromEnv: C`, "", "gcp-pubsub, subscriptionName"},
		{"solace-event-queue", migrateSolace + `, activationMessageReceiveRateTarget: "5"`, "username password", `messageCountTarget: "9"}`},
	} {
		var parameters []string
		parameters = append(parameters, strings.Fields(c.parameters)...)
		out, report, err := runMigrate(t, builtInTrigger(c.triggerType, c.metadata, parameters...), "--set", "nats-jetstream.natsServers=nats:4222", "-")
		require.NoError(t, err)
		assert.Contains(t, report, "1 converted", c)
		assert.Contains(t, out, c.want, c)
		converted[c.triggerType] = true
	}
	assert.Len(t, converted, len(builtIn()))
}

func TestMigrateGivesATargetUnderAFormula(t *testing.T) {
	text := builtInTrigger("postgresql", "connectionFromEnv: C, query: SELECT 1") + "  advanced: {scalingModifiers: {formula: a}}\n"
	out, _, err := runMigrate(t, text, "-")
	require.NoError(t, err)
	assert.Contains(t, out, `targetQueryValue: "1"`)
}

func TestMigrateKeepsSolacesCountActivationBesideALoneRateTarget(t *testing.T) {
	const keys = `solaceSempBaseURL: "http://solace:8080", messageVpn: v, queueName: q, activationMessageCountTarget: "100", `
	for target, kept := range map[string]bool{`messageReceiveRateTarget: "9"`: true, `messageSpoolUsageTarget: "9"`: false} {
		out, report, err := runMigrate(t, builtInTrigger("solace-event-queue", keys+target, "username", "password"), "-")
		require.NoError(t, err)
		assert.Contains(t, report, "1 converted", target)
		assert.Equal(t, kept, strings.Contains(out, "activationMessageCountTarget"), target)
	}
}

func TestMigrateLeavesALoginThatAuthModesWouldRefuse(t *testing.T) {
	text := builtInTrigger("prometheus", migratePrometheus+", authModes: bearer", "bearerToken", "username", "password")
	out, report, err := runMigrate(t, text, "-")
	require.NoError(t, err)
	assert.Equal(t, text, out)
	assert.Contains(t, report, "username would go unused")
}

func TestMigrateExplainsWhatTheScalersRefuse(t *testing.T) {
	for text, why := range map[string]string{
		builtInTrigger("kafka", migrateKafka+`, lagTreshold: "9"`):                             `did you mean "lagThreshold"?`,
		builtInTrigger("kafka", migrateKafka+", sasl: gssapi", "username", "keytab"):           "a file on the server, for keytab",
		builtInTrigger("kafka", migrateKafka+", sasl: gssapi", "?"):                            "named connection",
		builtInTrigger("kafka", migrateKafka+", sasl: oauthbearer, awsRegion: x", "?"):         "may be a pod identity",
		builtInTrigger("nats-jetstream", migrateNATS):                                          "--set nats-jetstream.natsClientPort=4222",
		builtInTrigger("redis-cluster", `listName: l, databaseIndex: "3"`, "?"):                "databaseIndex",
		builtInTrigger("postgresql", "connectionFromEnv: C, query: SELECT 1"):                  "targetQueryValue",
		builtInTrigger("aws-sqs-queue", migrateSQS, "?"):                                       "may be a pod identity",
		builtInTrigger("aws-sqs-queue", migrateSQS+", identityOwner: operator"):                "named connection",
		builtInTrigger("aws-sqs-queue", migrateSQS, "awsRoleArn"):                              "named connection",
		builtInTrigger("gcp-pubsub", "subscriptionName: s, credentialsFromEnvFile: F"):         "credentialsFromEnvFile is not supported",
		builtInTrigger("rabbitmq", "hostFromEnv: H, queueName: q", "workloadIdentityResource"): "serverIdentity",
	} {
		out, report, err := runMigrate(t, text, "-")
		require.NoError(t, err)
		assert.Equal(t, text, out)
		assert.Contains(t, report, why)
	}
}

func TestMigrateInPlace(t *testing.T) {
	dir, text := t.TempDir(), builtInTrigger("kafka", migrateKafka)
	file, link, other := filepath.Join(dir, "file"), filepath.Join(dir, "link"), filepath.Join(dir, "other")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	require.NoError(t, os.Chmod(file, 0o640))
	require.NoError(t, os.WriteFile(other, []byte("kind: Service"), 0o600))
	require.NoError(t, os.Symlink(file, link))
	untouched, err := os.Stat(other)
	require.NoError(t, err)
	content := func() string {
		got, err := os.ReadFile(file)
		require.NoError(t, err)
		return string(got)
	}

	want, _, err := runMigrate(t, "", file)
	require.NoError(t, err)
	joined, _, err := runMigrate(t, "", other, file)
	require.NoError(t, err)
	assert.Equal(t, "kind: Service\n---\n"+want, joined)

	_, _, err = runMigrate(t, "", "--in-place", file, filepath.Join(dir, "missing"))
	require.ErrorIs(t, err, os.ErrNotExist)
	assert.Equal(t, text, content())

	out, report, err := runMigrate(t, "", "--in-place", link, other)
	require.NoError(t, err)
	assert.Empty(t, out)
	assert.Regexp(t, "^"+regexp.QuoteMeta(link)+`:6: ScaledObject o, trigger 0 \(kafka\): converted\n.*\n1 converted, 0 left alone, 0 of other types.\n$`, report)
	assert.Equal(t, want, content())
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o640), info.Mode())
	info, err = os.Stat(other)
	require.NoError(t, err)
	assert.True(t, os.SameFile(untouched, info))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 3)
}

func TestMigrateReadsWhatPowerShellSaves(t *testing.T) {
	text := builtInTrigger("kafka", migrateKafka)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	want, _, _ := runMigrate(t, text, "-")
	got, _, err := runMigrate(t, wide, "-")
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestMigrateRefusesBadInput(t *testing.T) {
	for why, args := range map[string][]string{
		"could not be read": {"-"},
		"is a directory":    {t.TempDir()},
		"standard input":    {"--in-place", "-"},
		"HOST:PORT":         {"--scaler-address", "nowhere", "-"},
		"TYPE.KEY=VALUE":    {"--set", "kafak.topic=t", "-"},
	} {
		_, _, err := runMigrate(t, "kind: ScaledObject\nspec: [", args...)
		assert.ErrorContains(t, err, why)
	}
}
