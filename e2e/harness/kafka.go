package harness

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaVersion is the release of Apache Kafka that [StartKafka] runs.
const KafkaVersion = "4.4.0"

// OldestKafkaVersion is the release that it runs under [Oldest], with ZooKeeper.
const OldestKafkaVersion = "2.8.2"

// zooKeeperSession outlasts a killed broker's session: 18 s, which ZooKeeper checks every 3 s.
const zooKeeperSession = 22 * time.Second

// Listener names one of the ways in to a Kafka node.
type Listener string

// Only Plaintext is open unless [KafkaOptions].Users is set.
const (
	Plaintext     Listener = "PLAINTEXT"
	SASLPlaintext Listener = "SASL_PLAINTEXT"
	SASLTLS       Listener = "SASL_SSL"
	// MutualTLS wants a certificate from [Kafka].CA, and knows its holder as User:CN=name.
	MutualTLS Listener = "SSL"

	internal   Listener = "INTERNAL"
	controller Listener = "CONTROLLER"
)

// KafkaOptions shapes a Kafka cluster. The zero value is one plain node.
type KafkaOptions struct {
	// Nodes is 1 or 3. Topics have a replica on every node.
	Nodes int
	// Users maps names to passwords for PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512.
	// The SASL listeners also take OAUTHBEARER with unsigned tokens.
	Users map[string]string
	// Extra names, in capitals, more listeners like SASLTLS. Each can be advertised and configured apart.
	Extra []Listener
	// ACLs denies users whatever no ACL allows. Plaintext clients may still do anything.
	ACLs bool
	// Tiered turns on tiered storage, with a folder as the remote store, and checks retention every second.
	Tiered bool
	// Properties are added to each node's server.properties, and override ours.
	Properties map[string]string
	// Advertise returns the address to give clients for a listener at addr, such as a proxy's.
	Advertise func(listener Listener, addr string) string
	// JVMFlags replace the defaults, which favour a quick start and a 512 MiB heap.
	JVMFlags []string
}

// Kafka is a running Apache Kafka cluster.
type Kafka struct {
	// Nodes holds the node with id i at index i.
	Nodes []*KafkaNode
	// CA signs the TLS listeners' certificate. It is nil without Users.
	CA *CA
	// Admin is a superuser's client that bypasses Advertise.
	Admin *kadm.Client

	producer *kgo.Client
	// zooKeeper is its address, or empty in KRaft mode.
	zooKeeper string
}

// KafkaNode is one broker, which in KRaft mode is also a controller.
type KafkaNode struct {
	*Process
	ID int
	// LogDir holds the node's partitions.
	LogDir string

	bound, advertised map[Listener]string
}

// StartKafka starts a cluster and waits until it can serve consumer groups.
func StartKafka(t testing.TB, options KafkaOptions) *Kafka {
	t.Helper()
	java := Need(t, "java", "run Apache Kafka (Java 17 or later)")
	jvm := options.JVMFlags
	if jvm == nil {
		jvm = []string{"-Xms128m", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"}
	}
	jars := KafkaJars(t)
	if options.Tiered {
		jars += ":" + localTieredStorage(t)
	}
	jvm = append([]string{
		"-cp", jars,
		"-Djava.net.preferIPv4Stack=true",
		"-Djava.io.tmpdir=" + t.TempDir(),
		"-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
		"-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaServer=info",
	}, jvm...)
	command := func(name string, args ...string) Command {
		return Command{Name: name, Path: java, Args: slices.Concat(jvm, args)}
	}

	k, clusterID := &Kafka{}, newClusterID()
	for id := range max(1, options.Nodes) {
		k.Nodes = append(k.Nodes, newKafkaNode(t, id, options))
	}
	if options.Users != nil {
		k.CA = NewCA(t)
	}
	if Oldest() {
		k.zooKeeper = Addr(t)
		Start(t, command("zookeeper", "-Dzookeeper.admin.enableServer=false", "org.apache.zookeeper.server.ZooKeeperServerMain",
			WriteFile(t, "zoo.cfg", zooKeeperConfig(t, k.zooKeeper)))).AwaitPort(t, k.zooKeeper)
	}
	for _, node := range k.Nodes {
		properties := WriteFile(t, "server.properties", k.properties(t, node, options))
		if !Oldest() {
			Run(t, command("format", append([]string{"kafka.tools.StorageTool", "format",
				"--cluster-id", clusterID, "--config", properties}, scramFlags(options.Users)...)...))
		}
		node.Process = Start(t, command(fmt.Sprint("kafka-", node.ID), "kafka.Kafka", properties))
	}
	for _, node := range k.Nodes {
		node.AwaitReady(t)
	}
	k.connect(t)
	if Oldest() {
		k.addSCRAMUsers(t, options.Users)
	}
	return k
}

func newKafkaNode(t testing.TB, id int, options KafkaOptions) *KafkaNode {
	t.Helper()
	node := &KafkaNode{ID: id, LogDir: t.TempDir(), bound: map[Listener]string{}, advertised: map[Listener]string{}}
	listeners := []Listener{internal, Plaintext}
	if !Oldest() {
		listeners = append(listeners, controller)
	}
	if options.Users != nil {
		listeners = append(listeners, SASLPlaintext, SASLTLS, MutualTLS)
		listeners = append(listeners, options.Extra...)
	}
	for _, listener := range listeners {
		addr := Addr(t)
		node.bound[listener], node.advertised[listener] = addr, addr
		if options.Advertise != nil && listener != controller && listener != internal {
			node.advertised[listener] = options.Advertise(listener, addr)
		}
	}
	return node
}

// Bootstrap returns every node's address on a listener, joined by commas.
func (k *Kafka) Bootstrap(listener Listener) string {
	var addrs []string
	for _, node := range k.Nodes {
		addrs = append(addrs, node.Addr(listener))
	}
	return strings.Join(addrs, ",")
}

// Addr returns the node's advertised address on a listener.
func (n *KafkaNode) Addr(listener Listener) string { return n.advertised[listener] }

// AwaitReady waits until the node serves clients, which takes a majority of nodes running.
func (n *KafkaNode) AwaitReady(t testing.TB) {
	t.Helper()
	if Oldest() {
		n.AwaitLog(t, fmt.Sprintf("[KafkaServer id=%d] started", n.ID))
	} else {
		n.AwaitLog(t, "Kafka Server started")
	}
}

// Restart starts the node again on its ports and data, and waits until it is ready.
func (n *KafkaNode) Restart(t testing.TB) {
	t.Helper()
	if Oldest() {
		n.Kill()
		time.Sleep(zooKeeperSession) // a broker exits if its id is still registered
	}
	n.Process.Restart(t)
	n.AwaitReady(t)
}

// KafkaJars returns the class path of the broker, which has the Java client too.
func KafkaJars(t testing.TB) string {
	t.Helper()
	version := KafkaVersion
	if Oldest() {
		version = OldestKafkaVersion
	}
	return filepath.Join(installKafka(t, "kafka-"+version, "kafka_2.13", version), "*")
}

// KafkaStreamsJars returns the class path of Kafka Streams.
func KafkaStreamsJars(t testing.TB) string {
	t.Helper()
	return filepath.Join(installKafka(t, "kafka-streams-"+KafkaVersion, "kafka-streams", KafkaVersion), "*")
}

// localTieredStorage returns the jar with the remote store of Kafka's own tests.
func localTieredStorage(t testing.TB) string {
	t.Helper()
	return filepath.Join(Install(t, "kafka-storage-fixtures-"+KafkaVersion, func(dir string) {
		Run(t, Command{Path: Need(t, "mvn", "download Apache Kafka"), Dir: t.TempDir(), Args: []string{
			"--batch-mode", "--quiet", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy",
			"-Dartifact=org.apache.kafka:kafka-storage:" + KafkaVersion + ":jar:test-fixtures", "-DoutputDirectory=" + dir,
		}})
	}), "*")
}

// installKafka returns a folder with the jars of one of Kafka's artifacts and its dependencies.
func installKafka(t testing.TB, name, artifact, version string) string {
	t.Helper()
	return Install(t, name, func(dir string) {
		pom := WriteFile(t, "pom.xml", `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>e2e</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>`+artifact+`</artifactId><version>`+version+`</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>`)
		Run(t, Command{Path: Need(t, "mvn", "download Apache Kafka"), Args: []string{
			"--batch-mode", "--quiet", "--file", pom,
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
			"-DincludeScope=runtime", "-DoutputDirectory=" + dir,
		}})
	})
}
