package harness

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Cluster is a Kubernetes control plane with KEDA and no nodes. The HPA syncs
// every 2 s and scales in after 5 s. Every pod uses next to no CPU or memory. RBAC is enforced.
type Cluster struct {
	// Kubeconfig is the path of an administrator's kubeconfig, and Config its content.
	Kubeconfig string
	Config     *rest.Config
	Dynamic    dynamic.Interface
	// Operator is KEDA's operator, for its log.
	Operator *Process

	apiServer *Process
	addr      string
	bin       string // the folder of Kubernetes' programs
	home      string // keeps kubectl's and Helm's caches out of the user's home
	certs     string // holds ca.crt, tls.crt and tls.key, which every component shares
}

// StartCluster starts etcd, the API server, the controller manager, and KEDA's
// operator and metrics adapter. KEDA's own namespace is "keda".
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	return startCluster(t, 2*time.Second, 5*time.Second)
}

// StartClusterInRealTime is [StartCluster] with the HPA's default timings.
func StartClusterInRealTime(t testing.TB) *Cluster {
	t.Helper()
	return startCluster(t, 15*time.Second, 5*time.Minute)
}

func startCluster(t testing.TB, period, stabilization time.Duration) *Cluster {
	t.Helper()
	c := &Cluster{
		bin:   filepath.Join(Conda(t, "kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"), "bin"),
		home:  t.TempDir(),
		certs: t.TempDir(),
	}
	keda := buildKEDA(t)
	ca := NewCA(t)
	shared := ca.Issue(t, "control-plane")
	for name, content := range map[string]string{"ca.crt": ca.CertPEM, "tls.crt": shared.CertPEM, "tls.key": shared.KeyPEM} {
		require.NoError(t, os.WriteFile(filepath.Join(c.certs, name), []byte(content), 0o600))
	}

	c.startAPIServer(t, c.startEtcd(t))
	c.startKEDA(t, keda)
	c.serveIdlePods(t, shared)
	c.start(t, filepath.Join(c.bin, "kube-controller-manager"),
		"--kubeconfig", c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers=deployment,replicaset,horizontalpodautoscaling,garbagecollector,job",
		"--kube-api-qps=200", "--kube-api-burst=400",
		"--horizontal-pod-autoscaler-sync-period", period.String(), "--horizontal-pod-autoscaler-downscale-stabilization", stabilization.String())
	return c
}

// start runs a component from the certificates' folder, so its flags name them plainly.
func (c *Cluster) start(t testing.TB, path string, args ...string) *Process {
	t.Helper()
	return Start(t, Command{Path: path, Args: args, Dir: c.certs, Env: []string{
		"KUBECONFIG=" + c.Kubeconfig, "WATCH_NAMESPACE=", "POD_NAMESPACE=keda", "KEDA_CLUSTER_OBJECT_NAMESPACE=keda",
	}})
}

func (c *Cluster) startEtcd(t testing.TB) (url string) {
	t.Helper()
	addr, peer := Addr(t), "http://"+Addr(t)
	url = "http://" + addr
	c.start(t, filepath.Join(c.bin, "etcd"), "--data-dir", t.TempDir(), "--unsafe-no-fsync",
		"--listen-client-urls", url, "--advertise-client-urls", url,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer,
	).AwaitPort(t, addr)
	return url
}

func (c *Cluster) startAPIServer(t testing.TB, etcd string) {
	t.Helper()
	port, token := Port(t), rand.Text()
	c.addr = loopback(port)
	c.Kubeconfig = c.writeKubeconfig(t, token)
	c.apiServer = c.start(t, filepath.Join(c.bin, "kube-apiserver"), "--etcd-servers", etcd,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", strconv.Itoa(port),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--token-auth-file", WriteFile(t, "tokens.csv", token+",admin,1,system:masters\n"), "--authorization-mode=RBAC",
		"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
		"--service-account-issuer=local", "--service-account-key-file=tls.crt", "--service-account-signing-key-file=tls.key",
		"--proxy-client-cert-file=tls.crt", "--proxy-client-key-file=tls.key", "--requestheader-client-ca-file=ca.crt",
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-", "--disable-admission-plugins=ServiceAccount")

	var err error
	c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	require.NoError(t, err)
	c.Config.QPS = -1
	c.Dynamic, err = dynamic.NewForConfig(c.Config)
	require.NoError(t, err)
	c.awaitPath(t, c.apiServer, "/readyz")
}

func (c *Cluster) startKEDA(t testing.TB, keda kedaBuild) {
	t.Helper()
	c.Kubectl(t, "apply", "--server-side", "--validate=false", "--filename", filepath.Join(keda.source, "config", "crd", "bases"))
	c.Kubectl(t, "wait", "--for=condition=Established", "--timeout", Patience.String(), "crd", "--all")
	c.Kubectl(t, "create", "namespace", "keda")

	metrics, port := Addr(t), Port(t)
	c.Operator = c.start(t, keda.operator, "--cert-dir", c.certs, "--metrics-service-bind-address", metrics,
		"--metrics-bind-address=0", "--health-probe-bind-address=0", "--kube-api-qps=200", "--kube-api-burst=400")
	c.Operator.AwaitPort(t, metrics)
	server := c.start(t, keda.adapter, "--bind-address=127.0.0.1", "--secure-port", strconv.Itoa(port), "--port=0",
		"--metrics-service-address", metrics, "--cert-dir", c.certs, "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
		"--lister-kubeconfig", c.Kubeconfig, "--authentication-kubeconfig", c.Kubeconfig, "--authorization-kubeconfig", c.Kubeconfig)
	server.AwaitPort(t, loopback(port))
	c.aggregate(t, server, "external.metrics.k8s.io", port)
}

// RestartOperator ends KEDA's operator as a rollout would, and starts it again.
func (c *Cluster) RestartOperator(t testing.TB) {
	t.Helper()
	_ = c.Operator.Stop() // how it exits is KEDA's affair
	c.Operator.Restart(t)
	c.Operator.AwaitLog(t, "Starting workers")
}

// aggregate has the API server pass v1beta1 of a group on to owner's loopback port.
func (c *Cluster) aggregate(t testing.TB, owner *Process, group string, port int) {
	t.Helper()
	c.Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: loopback, namespace: keda}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.%s}
spec:
  service: {name: loopback, namespace: keda, port: %d}
  group: %[1]s
  version: v1beta1
  insecureSkipTLSVerify: true
  groupPriorityMinimum: 100
  versionPriority: 100
`, group, port))
	c.awaitPath(t, owner, "/apis/"+group+"/v1beta1")
}

// awaitPath waits until the API server answers a path that owner is responsible for.
func (c *Cluster) awaitPath(t testing.TB, owner *Process, path string) {
	t.Helper()
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(c.Config))
	require.NoError(t, err)
	owner.Await(t, path, func() error { return client.Get().AbsPath(path).Do(t.Context()).Error() })
}

func (c *Cluster) writeKubeconfig(t testing.TB, token string) string {
	t.Helper()
	return WriteFile(t, "kubeconfig", fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: e2e
contexts: [{name: e2e, context: {cluster: e2e, user: e2e}}]
clusters: [{name: e2e, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: e2e, user: {token: %q}}]
`, "https://"+c.addr, filepath.Join(c.certs, "ca.crt"), token))
}
