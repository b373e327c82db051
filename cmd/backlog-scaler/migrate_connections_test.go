package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
)

// authenticated is a ScaledObject in a namespace, with a TriggerAuthentication if there is a spec for one.
func authenticated(namespace, triggerType, metadata, spec string) string {
	text := builtInTrigger(triggerType, metadata)
	if spec != "" {
		text = builtInTrigger(triggerType, metadata, "?") + "---\n{apiVersion: keda.sh/v1alpha1, kind: TriggerAuthentication, metadata: {name: login}, spec: {" + spec + "}}\n"
	}
	return strings.ReplaceAll(text, "metadata: {name:", "metadata: {namespace: "+namespace+", name:")
}

type chartValues struct {
	Connections map[string]struct {
		Namespaces []string
		Keys       map[string]any
	}
	ConnectionSecrets []string `yaml:"connectionSecrets"`
}

func readValues(t *testing.T, file string) (values chartValues) {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &values))
	return values
}

func TestMigrateWritesNamedConnections(t *testing.T) {
	const role = "arn:aws:iam::123456789012:role/queues"
	secrets := func(parameters ...string) (text string) {
		for _, p := range parameters {
			text += "{parameter: " + p + ", name: s, key: " + p + "},"
		}
		return "secretTargetRef: [" + text + "]"
	}
	for _, c := range []struct{ triggerType, metadata, spec, keys, todo string }{
		{"aws-sqs-queue", migrateSQS + ", identityOwner: operator", "", "serverIdentity:true", "rights to read"},
		{"aws-sqs-queue", migrateSQS + ", identityOwner: operator", "podIdentity: {provider: aws-eks}, " + secrets("awsAccessKeyID"), "serverIdentity:true", "rights to read"},
		{"aws-sqs-queue", migrateSQS, "podIdentity: {provider: aws, roleArn: '" + role + "'}", "awsRoleArn:" + role + " serverIdentity:true", "assume the role " + role},
		{"aws-sqs-queue", migrateSQS, "podIdentity: {provider: aws, identityOwner: workload}", "awsRoleArn:FILE serverIdentity:true", "eks.amazonaws.com/role-arn annotation, for ScaledObject shop/o"},
		{"aws-sqs-queue", migrateSQS, secrets("awsRoleArn"), "awsRoleArn:FILE serverIdentity:true", `the key "awsRoleArn" of the Secret "s", in namespace shop`},
		{"gcp-pubsub", "subscriptionName: s", "podIdentity: {provider: gcp}", "serverIdentity:true", "rights to read"},
		{"azure-servicebus", "namespace: bus, queueName: q", "podIdentity: {provider: azure-workload, identityId: abc}", "azureClientID:abc namespace:bus serverIdentity:true", "identity abc a federated"},
		{"prometheus", migratePrometheus + ", awsRegion: eu-west-1", "podIdentity: {provider: aws}",
			"awsRegion:eu-west-1 identityProvider:aws serverAddress:http://prometheus:9090 serverIdentity:true", "rights to read"},
		{"kafka", `bootstrapServersFromEnv: B, consumerGroup: g, tls: enable, sasl: oauthbearer, saslTokenProvider: aws_msk_iam, awsRegion: eu-west-1, unsafeSsl: "true"`, "podIdentity: {provider: aws}",
			"awsRegion:eu-west-1 bootstrapServers:FILE sasl:oauthbearer saslTokenProvider:aws_msk_iam serverIdentity:true tls:enable tlsSkipVerify:true", `variable "B"`},
		{"kafka", migrateKafka + ", sasl: gssapi", secrets("username", "realm", "keytab", "kerberosConfig"),
			"bootstrapServers:kafka:9092 kerberosConfigPath:PATH keytabPath:PATH realm:FILE sasl:gssapi username:FILE", "the key keytab"},
		{"redis", `address: "redis:6379", listName: l`, "hashiCorpVault: {address: v, secrets: [{parameter: password, path: secret/data/redis, key: pw}]}",
			"address:redis:6379 password:FILE", `the key "pw" of the secret "secret/data/redis" in hashiCorpVault`},
	} {
		input, file := authenticated("shop", c.triggerType, c.metadata, c.spec), filepath.Join(t.TempDir(), "values.yaml")
		out, report, err := runMigrate(t, input, "-")
		require.NoError(t, err)
		assert.Equal(t, input, out)
		assert.Contains(t, report, "pass --connections FILE", c.spec)

		out, report, err = runMigrate(t, input, "--connections", file, "-")
		require.NoError(t, err)
		require.Contains(t, report, "1 converted", c.spec)
		assert.Contains(t, report, c.todo)
		objects, err := manifest.Read([]byte(out))
		require.NoError(t, err)
		metadata, values := objects[0].Spec.Triggers[0].Metadata, readValues(t, file)
		connection := values.Connections[metadata["connectionRef"]]
		keys := regexp.MustCompile(`map\[file:\S+?\]`).ReplaceAllString(fmt.Sprint(connection.Keys), "FILE")
		assert.Equal(t, "map["+c.keys+"]", regexp.MustCompile(`/etc/backlog-scaler/secrets/[\w/-]+`).ReplaceAllString(keys, "PATH"))
		assert.Equal(t, []string{"shop"}, connection.Namespaces)
		assert.Equal(t, strings.Contains(c.keys, "FILE"), len(values.ConnectionSecrets) == 1)
		assert.Empty(t, metadata["triggerAuthentication"])
		for key := range connection.Keys {
			assert.NotContains(t, metadata, key)
		}
	}
}

func TestMigrateAddsToAValuesFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "values.yaml")
	require.NoError(t, os.WriteFile(file, []byte("\ufeff# Ours.\r\nreplicas: 3 # for three zones\r\nconnections: {}\r\n"), 0o644))
	for _, namespace := range []string{"shop", "billing", "shop"} {
		_, _, err := runMigrate(t, authenticated(namespace, "aws-sqs-queue", migrateSQS+", identityOwner: operator", ""), "--connections", file, "-")
		require.NoError(t, err)
	}
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)# Ours.*replicas: 3 # for three zones\n.*namespaces: \[shop, billing\]`, string(text))
	assert.Len(t, readValues(t, file).Connections, 1)

	require.NoError(t, os.WriteFile(file, []byte("connections: [a]\n"), 0o644))
	out, _, err := runMigrate(t, authenticated("shop", "aws-sqs-queue", migrateSQS+", identityOwner: operator", ""), "--connections", file, "-")
	assert.ErrorContains(t, err, "line 1: connections is not written")
	assert.Empty(t, out)
}

func TestMigrateConvertsWhatNeedsNoAdmin(t *testing.T) {
	const redis = `address: "redis:6379", listName: `
	for _, c := range []struct{ input, flag, has, lacks, report string }{
		{authenticated("a", "redis", redis+"l", "env: [{parameter: password, name: PW}]"), "", "triggerAuthentication: login", "", ""},
		{authenticated("a", "redis", redis+"l", "podIdentity: {provider: aws}"), "", "scalerType: redis", "triggerAuthentication: ", ""},
		{strings.Replace(builtInTrigger("redis", redis+"l", "?"), "login}", "login, kind: ClusterTriggerAuthentication}", 1), "", "clusterTriggerAuthentication: login", "", "triggerAuthentication.cluster"},
		{builtInTrigger("postgresql", `host: a, port: "1", userName: u, dbName: d, sslmode: disable, query: SELECT 1, targetQueryValue: "1"`, "host"), "", "host: a", "", "the authentication's value wins"},
		{builtInTrigger("kafka", migrateKafka+", owner: team"), "", "topic: t", "owner", "removed owner, which the built-in ignores"},
		{builtInTrigger("kafka", migrateKafka+`, lagThreshold: "${LAG}"`), "", "${LAG}", "", ""},
		{builtInTrigger("kafka", migrateKafka+", sasl: plaintext", "username", "password"), "kafka.connectionRef=orders", "connectionRef: orders", "kafka:9092", "belongs in the named connection"},
		{builtInTrigger("nats-jetstream", migrateNATS), "nats-jetstream.natsClientPort=4222", "nats:8222", "useHttps", "may need a login"},
		{builtInTrigger("nats-jetstream", "stream: s, consumer: c", "natsServerMonitoringEndpoint", "account"), "nats-jetstream.natsClientPort=4222", "natsClientPort", "", ""},
		{builtInTrigger("gcp-pubsub", `subscriptionName: s, subscriptionSize: "7", credentialsFromEnv: C`), "", `value: "7"`, "subscriptionSize", ""},
		{builtInTrigger("redis", redis+"celery"), "", "listName: celery", "queueFormat", "queueFormat: celery would"},
		{builtInTrigger("redis", redis+`"bull:mail:wait"`), "", "bull:mail:wait", "queueFormat", `listName: "mail" with queueFormat: bullmq`},
		{builtInTrigger("rabbitmq", "host: amqp://rabbit, queueName: q, mode: QueueLength, value: '5'"), "", "scalerType: rabbitmq", "", "its numbers will differ: Over AMQP, unacknowledged"},
		{"apiVersion: fluxcd.controlplane.io/v1\nkind: ResourceSet\nspec:\n  resources:\n    - " +
			strings.ReplaceAll(builtInTrigger("kafka", migrateKafka+", lagThreshold: << inputs.lag >>"), "\n", "\n      "), "", "scalerType: kafka", "", ""},
	} {
		args := []string{"-"}
		if c.flag != "" {
			args = append(args, "--set", c.flag)
		}
		out, report, err := runMigrate(t, c.input, args...)
		require.NoError(t, err)
		require.Contains(t, report, "1 converted, 0 left alone", c.input)
		assert.Contains(t, out, c.has)
		assert.Contains(t, report, c.report)
		assert.True(t, c.lacks == "" || !strings.Contains(out, c.lacks), out)
	}
}

func TestMigrateNamesWhatItPassesOver(t *testing.T) {
	object := builtInTrigger("kafka", migrateKafka)
	for input, why := range map[string]string{
		strings.Replace(object, "keda.sh", "keda.k8s.io", 1):                                                                            "KEDA 1",
		"image: billing\nautoscaling:\n  triggers:\n    - type: kafka\n      metadata: {" + migrateKafka + "}\n":                        "-:4: document: left alone\n    it has a trigger outside",
		"apiVersion: fluxcd.controlplane.io/v1\nkind: ResourceSet\nspec:\n  resourcesTemplate: " + fmt.Sprintf("%q", object):            "inside a text",
		builtInTrigger("kafka", migrateKafka+`, lagTreshold: "5"`):                                                                      `did you mean "lagThreshold"`,
		builtInTrigger("nats-jetstream", migrateNATS):                                                                                   "--set nats-jetstream.natsClientPort=4222",
		strings.Replace(builtInTrigger("kafka", migrateKafka, "?"), "login}", "backlog-scaler, kind: ClusterTriggerAuthentication}", 1): "KEDA's client certificate",
	} {
		out, report, err := runMigrate(t, input, "-")
		require.NoError(t, err)
		assert.Equal(t, input, out)
		assert.Contains(t, report, why)
		assert.Contains(t, report, "0 converted, 1 left alone")
	}
}

// A list of over a mebibyte is parsed item by item.
func TestMigrateALargeListAsASmallOne(t *testing.T) {
	var item map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(builtInTrigger("kafka", migrateKafka)), &item))
	item["status"] = strings.Repeat("x", 20_000)
	for name, encode := range map[string]func(any) ([]byte, error){
		"JSON": func(v any) ([]byte, error) { return json.MarshalIndent(v, "", "    ") }, "one line": json.Marshal, "indented": yaml.Marshal,
		"as kubectl": func(v any) ([]byte, error) {
			text, err := yaml.Marshal(v)
			return regexp.MustCompile(`(?m)^    `).ReplaceAll(text, nil), err
		},
	} {
		var outputs [2]struct{ Items []any }
		for i, count := range []int{1, 60} {
			text, err := encode(map[string]any{"apiVersion": "v1", "items": slices.Repeat([]any{item}, count), "kind": "List"})
			require.NoError(t, err)
			out, report, err := runMigrate(t, string(text), "-")
			require.NoError(t, err)
			assert.Contains(t, report, fmt.Sprintf("\n%d converted, 0 left alone", count), name)
			require.NoError(t, yaml.Unmarshal([]byte(out), &outputs[i]), name)
		}
		assert.Equal(t, slices.Repeat(outputs[0].Items, 60), outputs[1].Items, name)
	}
}
