package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/migrate"
	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A hiddenCase is a trigger whose keys may each be in a Secret or in the environment.
type hiddenCase struct {
	triggerType string
	// shown keys stay in the trigger. The others are hidden in every combination.
	shown, others string
}

// realKeys reads YAML entries. CA, CERT, KEY, NKEY and GOOGLE stand for real credentials.
func realKeys(t *testing.T) func(entries string) map[string]string {
	ca := testcert.NewCA(t)
	client := ca.Issue(t, "client")
	user, err := nkeys.CreateUser()
	require.NoError(t, err)
	seed, err := user.Seed()
	require.NoError(t, err)
	credentials := strings.NewReplacer("CA", ca.CertPEM, "CERT", client.CertPEM, "NKEY", string(seed), "KEY", client.KeyPEM,
		"GOOGLE", fmt.Sprintf(`{"type":"service_account","project_id":"shop","client_email":"a@example.com","private_key":%q}`, client.KeyPEM))
	return func(entries string) map[string]string {
		keys := map[string]string{}
		require.NoError(t, yaml.Unmarshal([]byte("{"+entries+"}"), &keys))
		for name, value := range keys {
			if value == strings.ToUpper(value) {
				keys[name] = credentials.Replace(value)
			}
		}
		return keys
	}
}

// eachHiding checks the server's verdict on the real values, and that migrate agrees on each way to hide some.
func eachHiding(t *testing.T, cases []hiddenCase, accepted bool) {
	read, all := realKeys(t), builtIn()
	for _, c := range cases {
		scaler := all[slices.IndexFunc(all, func(s scalers.Scaler) bool { return s.Type() == c.triggerType })]
		values := read(c.shown + ", " + c.others)
		_, err := scaler.Parse(scalers.Input{Metadata: values})
		require.Equal(t, accepted, err == nil, "%v: %v", c, err)

		names := slices.Sorted(maps.Keys(read(c.others)))
	combinations:
		for subset := range 1 << len(names) {
			hides := func(name string) bool { i := slices.Index(names, name); return i >= 0 && subset>>i&1 == 1 }
			// No stand-in could match these, but the built-ins never read them from the trigger.
			shows := func(name string) bool { return values[name] != "" && !hides(name) }
			if accepted && subset != 0 && slices.ContainsFunc([]string{"cert", "key", "connection", "connectionString"}, shows) {
				continue
			}
			for _, fromEnv := range []bool{false, true} {
				metadata, parameters := maps.Clone(values), []string(nil)
				for _, name := range names {
					if !hides(name) {
						continue
					}
					if delete(metadata, name); fromEnv {
						metadata[name+scalers.FromEnv] = "VARIABLE"
					} else {
						parameters = append(parameters, name)
					}
				}
				entries, err := json.Marshal(metadata)
				require.NoError(t, err)
				text := builtInTrigger(c.triggerType, string(entries[1:len(entries)-1]), parameters...)
				finding := migrate.Files([][]byte{[]byte(text)}, migrate.Options{Scalers: all, ScalerAddress: "scaler:9090"})[0].Findings[0]
				if (finding.Outcome == migrate.Converted) != accepted {
					t.Errorf("%v, showing %v: %v", c, slices.Sorted(maps.Keys(metadata)), finding.Details)
					break combinations
				}
			}
		}
	}
}

const (
	mutualTLS     = `ca: CA, cert: CERT, key: KEY`
	awsKeys       = `awsAccessKeyID: id, awsSecretAccessKey: secret`
	oauthKeys     = `oauthTokenURI: "https://login/token", clientID: id, clientSecret: secret`
	busConnection = `connection: "Endpoint=sb://shop.servicebus.windows.net/;SharedAccessKeyName=n;SharedAccessKey=a2V5"`
	kafkaLogin    = `bootstrapServers: "kafka:9093", consumerGroup: g, sasl: scram_sha512, username: u, password: p`
	solaceLogin   = `solaceSempBaseURL: "https://solace:1943", username: u, password: p`
)

func TestMigrateConvertsWhatTheServerAcceptsWhicheverKeysAreHidden(t *testing.T) {
	eachHiding(t, []hiddenCase{
		{"kafka", `lagThreshold: "9"`, kafkaLogin + ", topic: t, tls: enable, ca: CA"},
		{"kafka", migrateKafka, "tls: enable, keyPassword: p, " + mutualTLS},
		{"kafka", migrateKafka, `sasl: oauthbearer, username: u, password: p, oauthTokenEndpointUri: "https://login/token", scopes: a, oauthExtensions: b=c`},
		{"kafka", migrateKafka, "sasl: oauthbearer, saslTokenProvider: aws_msk_iam, tls: enable, awsRegion: eu-west-1, " + awsKeys},
		{"nats-jetstream", "stream: s, consumer: c", `natsServers: "tls://nats", account: shop, nkey: NKEY, ` + mutualTLS},
		{"nats-jetstream", "stream: s, consumer: c", `natsServers: nats, tls: disable, username: u, password: p`},
		{"rabbitmq", "queueName: q", `host: "amqp://rabbit", protocol: amqp, vhostName: v, username: u, password: p, tls: disable`},
		{"rabbitmq", "queueName: q", `host: "amqps://rabbit", protocol: amqp, tls: enable, ` + mutualTLS},
		{"rabbitmq", `queueName: q.*, useRegex: "true", mode: MessageRate, value: "9"`, `host: "http://u:p@rabbit", protocol: http, tls: disable`},
		{"rabbitmq", "queueName: q", `host: "https://rabbit", authModes: oauth, scopes: a, endpointParams: b=c, ` + oauthKeys},
		{"redis", "listName: l", `address: "redis:6379", username: u, password: p, tls: enable, ` + mutualTLS},
		{"redis-cluster", "listName: l", `hosts: "a, b, c", ports: "1, 2, 3", password: p`},
		{"redis-sentinel", "listName: l", `addresses: "a:1, b:2", sentinelMaster: m, sentinelUsername: u, sentinelPassword: p`},
		{"redis-streams", `lagCount: "9"`, `host: redis, port: "6379", stream: s, consumerGroup: g`},
		{"redis-cluster-streams", "stream: s", `addresses: "a:1, b:2", tls: enable, ca: CA`},
		{"redis-sentinel-streams", "stream: s", `hosts: "a, b", ports: "1, 2", sentinelMaster: m`},
		{"postgresql", `targetQueryValue: "1"`, `query: SELECT 1, host: db, port: "5432", userName: u, password: p, dbName: d, sslmode: disable`},
		{"postgresql", `query: SELECT 1, targetQueryValue: "1"`, `connection: "postgres://u@db/d?sslmode=verify-full", password: p, ca: CA`},
		{"postgresql", `query: SELECT 1, targetQueryValue: "1"`, `connection: "postgres://u@db/d", host: db, userName: u, sslmode: disable`},
		{"mysql", `queryValue: "1"`, `query: SELECT 1, host: db, port: "3307", username: u, password: p, dbName: d`},
		{"mysql", `query: SELECT 1, queryValue: "1"`, `connectionString: "u@tcp(db:3306)/d?tls=true", password: p, ca: CA`},
		{"mysql", `query: SELECT 1, queryValue: "1"`, `connectionString: "u@tcp(db:3307)/d", host: db, port: "3307", username: u`},
		{"prometheus", `query: x, threshold: "9"`, `serverAddress: "https://prometheus", authModes: "basic,tls", username: u, password: p, ` + mutualTLS},
		{"prometheus", migratePrometheus, `authModes: "bearer,custom", bearerToken: t, customAuthHeader: X-Key, customAuthValue: v, customHeaders: A=b`},
		{"prometheus", migratePrometheus, "authModes: oauth, " + oauthKeys},
		{"prometheus", migratePrometheus, "awsRegion: eu-west-1, " + awsKeys},
		{"prometheus", migratePrometheus, "GoogleApplicationCredentials: GOOGLE"},
		{"aws-sqs-queue", `queueLength: "9"`, migrateSQS + `, awsSessionToken: t, ` + awsKeys},
		{"aws-sqs-queue", "awsRegion: eu-west-1", `queueURL: jobs, awsEndpoint: "http://localstack:4566", ` + awsKeys},
		{"azure-servicebus", `messageCount: "9"`, "topicName: t, subscriptionName: s, namespace: shop, " + busConnection},
		{"gcp-pubsub", `value: "9"`, "subscriptionName: jobs, credentials: GOOGLE"},
		{"solace-event-queue", `messageCountTarget: "9"`, "messageVpn: v, queueName: q, ca: CA, " + solaceLogin},
	}, true)
}

func TestMigrateLeavesWhatTheServerRefusesWhicheverKeysAreHidden(t *testing.T) {
	const query = `query: SELECT 1, targetQueryValue: "1"`
	eachHiding(t, []hiddenCase{
		{"kafka", `topic: "orders refunds"`, kafkaLogin + ", tls: enable, ca: CA"},
		{"kafka", `limitToPartitionsWithLag: "true"`, `bootstrapServers: "kafka:9093", consumerGroup: g, tls: enable, ` + mutualTLS},
		{"kafka", `bootstrapServers: "host key password"`, "consumerGroup: g, tls: enable, " + mutualTLS},
		{"kafka", migrateKafka + ", tls: enable", "ca: CA, cert: CERT"},
		{"kafka", migrateKafka + ", sasl: plaintext", "password: p, tls: enable, ca: CA"},
		{"kafka", migrateKafka + ", sasl: oauthbearer", "username: u, password: p, scopes: a"},
		{"kafka", migrateKafka + ", sasl: gssapi", "username: u, password: p, realm: r"},
		{"nats-jetstream", "stream: a.b", `natsServers: "tls://nats", consumer: c, nkey: NKEY, ` + mutualTLS},
		{"nats-jetstream", "stream: s, consumer: c", `natsServers: nats, token: t, username: u, password: p`},
		{"nats-jetstream", "stream: s, consumer: c", `natsServers: nats, nkey: NKEY, token: t`},
		{"rabbitmq", `queueName: "(", useRegex: "true"`, `host: "https://rabbit", tls: enable, ` + mutualTLS},
		{"rabbitmq", `protocol: amqp, useRegex: "true"`, `host: "amqps://rabbit", queueName: q, tls: enable, ca: CA`},
		{"rabbitmq", `mode: MessageRate`, `host: "https://rabbit", queueName: q, tls: enable, ca: CA`},
		{"rabbitmq", "queueName: q", `host: "https://rabbit", username: u, password: p, ` + oauthKeys},
		{"redis", `listLength: "0.0001"`, `address: "redis:6379", listName: l, password: p, tls: enable, ` + mutualTLS},
		{"redis", "listName: l", `host: redis, password: p, tls: enable, ca: CA`},
		{"redis-cluster", `databaseIndex: "3"`, `addresses: "a:1", listName: l, tls: enable, ` + mutualTLS},
		{"redis-sentinel", `queueFormat: bullmq, listName: "bull:q:wait"`, `addresses: "a:1", sentinelMaster: m, tls: enable, ca: CA`},
		{"redis-streams", "stream: s, tls: enable", `address: "redis:6379", password: p, key: KEY`},
		{"redis-cluster-streams", `address: "redis://host:6379"`, `stream: s, password: p, tls: enable, ca: CA`},
		{"redis-sentinel-streams", "stream: s", `ports: "1", sentinelMaster: m, sentinelPassword: p`},
		{"postgresql", `query: DELETE FROM jobs, targetQueryValue: "1"`, `connection: "postgres://u@db/d?sslmode=require", password: p, ` + mutualTLS},
		{"postgresql", query + `, host: "db:5432"`, `port: "5432", userName: u, password: p, sslmode: require, ca: CA`},
		{"postgresql", query, `host: db, password: p, dbName: d, sslmode: require`},
		{"mysql", `query: "SELECT /*+ MAX_EXECUTION_TIME(1) */ 1", queryValue: "1"`, `connectionString: "u@tcp(db)/d?tls=true", ` + mutualTLS},
		{"mysql", `query: SELECT 1, queryValue: "1"`, `host: db, password: p, dbName: d`},
		{"prometheus", `queryParameters: query=y, threshold: "9"`, `serverAddress: "https://prometheus", query: x, bearerToken: t, ` + mutualTLS},
		{"prometheus", migratePrometheus + ", authModes: bearer", "bearerToken: t, username: u, password: p"},
		{"prometheus", migratePrometheus, "authModes: custom, customAuthHeader: X-Key"},
		{"prometheus", migratePrometheus, "bearerToken: t, username: u, password: p"},
		{"aws-sqs-queue", `queueURL: "https://sqs.eu-west-1.amazonaws.com/123456789012/q", awsRegion: us-east-2`, "ca: CA, " + awsKeys},
		{"aws-sqs-queue", `queueLength: "9"`, migrateSQS + ", awsAccessKeyID: id"},
		{"azure-servicebus", `messageCount: "9"`, "queueName: q, topicName: t, ca: CA, " + busConnection},
		{"azure-servicebus", `queueName: "jobs-.*"`, "namespace: shop, " + busConnection},
		{"gcp-pubsub", `value: "9"`, "subscriptionName: jobs, topicName: jobs, credentials: GOOGLE"},
		{"gcp-pubsub", "mode: SubscriptionSize", "topicName: jobs, credentials: GOOGLE"},
		{"solace-event-queue", "messageVpn: v", "queueName: q, ca: CA, " + solaceLogin},
	}, false)
}

func TestMigrateGivesTheReasonWhenCAIsInASecret(t *testing.T) {
	text := builtInTrigger("kafka", `bootstrapServers: "kafka:9093", consumerGroup: g, tls: enable, topic: "orders refunds"`, "ca")
	out, report, err := runMigrate(t, text, "-")
	require.NoError(t, err)
	require.Equal(t, text, out)
	require.Contains(t, report, `left alone`+"\n"+`    topic: "orders refunds" is not a topic's name`)
}
