package admin

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

const (
	releaseName = "backlog-scaler"
	// releaseNamespace is not KEDA's, so the chart must put the client certificate in the right one.
	releaseNamespace = "scaling"
	clientSecret     = releaseName + "-client-tls"
)

func chartPath(t testing.TB) string {
	return filepath.Join(harness.Root(t), "deploy", "backlog-scaler")
}

// A release is the installed chart, with our image running in place of one pod.
type release struct {
	*harness.Server
	cluster *harness.Cluster
	// image has the container's file system.
	image
	// kubeconfig has the rights of the pod's service account.
	kubeconfig string
}

// install installs the chart, and runs the container as the Deployment describes
// it. Only the ports and the way to the API differ.
func install(t *testing.T, cluster *harness.Cluster, values string) *release {
	r := &release{cluster: cluster, image: unpackImage(t), Server: &harness.Server{AdminAddr: harness.Addr(t)}}
	r.Addr, r.SentinelAddr = harness.ServerAddrs(t)
	cluster.Helm(t, "install", releaseName, chartPath(t), "--namespace", releaseNamespace, "--values", harness.WriteFile(t, "values.yaml", values))
	r.syncVolumes(t)

	pod := r.pod(t)
	container := pod.Containers[0]
	r.kubeconfig = cluster.KubeconfigFor(t, releaseNamespace, pod.ServiceAccountName)
	relocate := strings.NewReplacer("=:9090", "="+r.Addr, "=:9091", "="+r.AdminAddr, "=:9190", "="+r.SentinelAddr)
	args := strings.Split(relocate.Replace(strings.Join(container.Args, "\n")), "\n")
	require.Subset(t, args, []string{"--listen=" + r.Addr, "--admin-listen=" + r.AdminAddr})
	require.True(t, *pod.AutomountServiceAccountToken)
	require.Empty(t, container.Command, "the image's entrypoint runs")
	whole := harness.Run(t, cluster.KubectlCommand("config", "view", "--kubeconfig", r.kubeconfig, "--flatten", "--raw"))
	require.NoError(t, os.WriteFile(filepath.Join(r.root, "kubeconfig"), []byte(whole), 0o400))
	r.Process = harness.Start(t, r.command(t, append(args, "--kubeconfig", "/kubeconfig")...))
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		r.Await(t, probe.HTTPGet.Path, func() error {
			_, err := r.Admin(probe.HTTPGet.Path)
			return err
		})
	}
	return r
}

// upgrade changes some values, and lets the pod see the result.
func (r *release) upgrade(t *testing.T, values string) {
	r.helmUpgrade(t, values)
	r.syncVolumes(t)
}

// helmUpgrade returns the chart's notes.
func (r *release) helmUpgrade(t *testing.T, values string) string {
	return r.cluster.Helm(t, "upgrade", releaseName, chartPath(t), "--namespace", releaseNamespace, "--reuse-values", "--values", harness.WriteFile(t, "values.yaml", values))
}

func (r *release) template(t *testing.T) corev1.PodTemplateSpec {
	return get[appsv1.Deployment](t, r.cluster, harness.Deployments, releaseNamespace, releaseName).Spec.Template
}

func (r *release) pod(t *testing.T) corev1.PodSpec { return r.template(t).Spec }

// syncVolumes writes the Secrets where the pod mounts them. As the kubelet does,
// it swaps a link to change all of a volume's files at once.
func (r *release) syncVolumes(t *testing.T) {
	pod := r.pod(t)
	secrets := map[string]string{}
	for _, volume := range pod.Volumes {
		secrets[volume.Name] = volume.Secret.SecretName
	}
	for _, mount := range pod.Containers[0].VolumeMounts {
		require.Empty(t, mount.SubPath, "the kubelet never updates a subPath")
		dir, err := os.MkdirTemp(r.root, "volume")
		require.NoError(t, err)
		for name, content := range r.secret(t, releaseNamespace, secrets[mount.Name]) {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o400))
		}
		path := filepath.Join(r.root, mount.MountPath)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		link, err := filepath.Rel(filepath.Dir(path), dir)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(link, path+".new"))
		require.NoError(t, os.Rename(path+".new", path))
	}
}

func (r *release) secret(t *testing.T, namespace, name string) map[string][]byte {
	return get[corev1.Secret](t, r.cluster, harness.Secrets, namespace, name).Data
}

// kedaTLS returns the TLS settings that the chart now gives KEDA, for the Service's name.
func (r *release) kedaTLS(t *testing.T) *tls.Config {
	files := r.secret(t, "keda", clientSecret)
	pair, err := tls.X509KeyPair(files["tls.crt"], files["tls.key"])
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(files["ca.crt"]))
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, ServerName: releaseName + "." + releaseNamespace}
}

func (r *release) dial(t *testing.T, config *tls.Config) *harness.Client {
	return harness.Dial(t, r.Addr, grpc.WithTransportCredentials(credentials.NewTLS(config)))
}

// trigger is one that KEDA sends over mutual TLS.
func (r *release) trigger(metadata map[string]string) harness.Trigger {
	trigger := r.Trigger("external-push", metadata)
	trigger.AuthenticationRef = map[string]string{"name": releaseName, "kind": "ClusterTriggerAuthentication"}
	return trigger
}

func get[T any](t *testing.T, cluster *harness.Cluster, resource schema.GroupVersionResource, namespace, name string) T {
	var object T
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(cluster.Get(t, resource, namespace, name).Object, &object))
	return object
}
