package harness

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
)

// newClusterID returns 16 bytes in Kafka's text form. They are letters and
// digits, so the text never starts with a dash as a flag does.
func newClusterID() string {
	return base64.RawURLEncoding.EncodeToString([]byte(rand.Text()[:16]))
}

// properties returns a node's server.properties.
func (k *Kafka) properties(t testing.TB, node *KafkaNode, options KafkaOptions) string {
	t.Helper()
	replicas := strconv.Itoa(len(k.Nodes))
	properties := map[string]string{
		"log.dirs":                   node.LogDir,
		"inter.broker.listener.name": string(internal),
		"listeners":                  listenerList(node.bound),
		"advertised.listeners":       listenerList(node.advertised),
		"listener.security.protocol.map": "CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT,PLAINTEXT:PLAINTEXT," +
			"SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",

		"auto.create.topics.enable":                        "false",
		"default.replication.factor":                       replicas,
		"offsets.topic.replication.factor":                 replicas,
		"transaction.state.log.replication.factor":         replicas,
		"share.coordinator.state.topic.replication.factor": replicas,
		"transaction.state.log.min.isr":                    "1",
		"share.coordinator.state.topic.min.isr":            "1",

		// Small and quick.
		"offsets.topic.num.partitions":                 "6",
		"transaction.state.log.num.partitions":         "3",
		"share.coordinator.state.topic.num.partitions": "3",
		"group.initial.rebalance.delay.ms":             "0",
		"log.cleaner.dedupe.buffer.size":               "4194304",
		"log.index.size.max.bytes":                     "1048576",
		"num.network.threads":                          "2",
	}
	authorizer := "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	if k.zooKeeper != "" {
		authorizer = "kafka.security.authorizer.AclAuthorizer"
		properties["broker.id"], properties["zookeeper.connect"] = strconv.Itoa(node.ID), k.zooKeeper
	} else {
		var voters []string
		for _, voter := range k.Nodes {
			voters = append(voters, fmt.Sprintf("%d@%s", voter.ID, voter.bound[controller]))
		}
		properties["process.roles"], properties["node.id"] = "broker,controller", strconv.Itoa(node.ID)
		properties["controller.quorum.voters"], properties["controller.listener.names"] = strings.Join(voters, ","), string(controller)
	}
	if options.Users != nil {
		maps.Copy(properties, k.loginProperties(t, options))
		for _, listener := range options.Extra {
			properties["listener.security.protocol.map"] += "," + string(listener) + ":SASL_SSL"
		}
	}
	if options.Tiered {
		maps.Copy(properties, map[string]string{
			"remote.log.storage.system.enable":                         "true",
			"remote.log.storage.manager.class.name":                    "org.apache.kafka.server.log.remote.storage.LocalTieredStorage",
			"rsm.config.dir":                                           t.TempDir(),
			"remote.log.metadata.manager.listener.name":                string(internal),
			"rlmm.config.remote.log.metadata.topic.replication.factor": replicas,
			"rlmm.config.remote.log.metadata.topic.min.isr":            "1",
			"rlmm.config.remote.log.metadata.topic.num.partitions":     "1",
			"remote.log.manager.task.interval.ms":                      "1000",
			"log.retention.check.interval.ms":                          "1000",
			"log.initial.task.delay.ms":                                "1000",
		})
	}
	if options.ACLs {
		properties["authorizer.class.name"] = authorizer
		properties["super.users"] = "User:ANONYMOUS"
	}
	maps.Copy(properties, options.Properties)

	var text strings.Builder
	for key, value := range properties {
		fmt.Fprintf(&text, "%s=%s\n", key, value)
	}
	return text.String()
}

func (k *Kafka) loginProperties(t testing.TB, options KafkaOptions) map[string]string {
	t.Helper()
	certificate := k.CA.Issue(t, "kafka")
	properties := map[string]string{
		"sasl.enabled.mechanisms":           "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"ssl.keystore.type":                 "PEM",
		"ssl.keystore.key":                  strings.ReplaceAll(certificate.KeyPEM, "\n", `\n`),
		"ssl.keystore.certificate.chain":    strings.ReplaceAll(certificate.CertPEM, "\n", `\n`),
		"ssl.truststore.type":               "PEM",
		"ssl.truststore.location":           k.CA.CertFile,
		"listener.name.ssl.ssl.client.auth": "required",
	}
	plain := "plain.PlainLoginModule required"
	for name, password := range options.Users {
		plain += fmt.Sprintf(" user_%s=%q", name, password)
	}
	for mechanism, module := range map[string]string{
		"plain":         plain,
		"scram-sha-256": "scram.ScramLoginModule required",
		"scram-sha-512": "scram.ScramLoginModule required",
		"oauthbearer":   `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="kafka"`,
	} {
		for _, listener := range append([]Listener{SASLPlaintext, SASLTLS}, options.Extra...) {
			properties["listener.name."+strings.ToLower(string(listener))+"."+mechanism+".sasl.jaas.config"] = "org.apache.kafka.common.security." + module + ";"
		}
	}
	return properties
}

func zooKeeperConfig(t testing.TB, addr string) string {
	host, port, _ := strings.Cut(addr, ":")
	return fmt.Sprintf("dataDir=%s\nclientPortAddress=%s\nclientPort=%s\nforceSync=no\n", t.TempDir(), host, port)
}

// scramFlags gives the storage tool the users' SCRAM credentials.
func scramFlags(users map[string]string) []string {
	var flags []string
	for name, password := range users {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			flags = append(flags, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, name, password))
		}
	}
	return flags
}

func listenerList(addrs map[Listener]string) string {
	var list []string
	for listener, addr := range addrs {
		list = append(list, string(listener)+"://"+addr)
	}
	return strings.Join(list, ",")
}
