package admin

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/internal/kube"
)

func (s site) testPodsAreAdmitted(t *testing.T) {
	pods := s.cluster.RunPods(t, releaseNamespace, "app.kubernetes.io/name=backlog-scaler", nil)
	harness.Eventually(t, "two pods", func() error {
		if n := pods.Running(); n != 2 {
			return fmt.Errorf("%d are running", n)
		}
		return nil
	})
	assert.True(t, *s.pod(t).Containers[0].SecurityContext.ReadOnlyRootFilesystem)
}

func (s site) testRights(t *testing.T) {
	for request, want := range map[string]string{
		"get secrets --namespace owner":              "yes",
		"list secrets --namespace owner":             "no",
		"get secrets --namespace keda":               "no",
		"get secrets/cluster-login --namespace keda": "yes",
		"list jobs --namespace observed":             "yes",
		"list jobs --namespace owner":                "no",
		"patch scaledobjects --namespace observed":   "no",
		"watch deployments --all-namespaces":         "yes",
		"patch deployments --namespace owner":        "no",

		"update configmaps/backlog-scaler-state-7 --namespace " + releaseNamespace: "yes",
		"update configmaps/other --namespace " + releaseNamespace:                  "no",
		"create configmaps --namespace " + releaseNamespace:                        "no",
	} {
		args := append([]string{"--kubeconfig", s.kubeconfig, "auth", "can-i"}, strings.Fields(request)...)
		answer, _, _ := harness.Try(s.cluster.KubectlCommand(args...)) // "no" is an exit status too
		assert.Equal(t, want, strings.TrimSpace(answer), request)
	}
}

func checkHealth(t *testing.T, client *harness.Client) error {
	_, err := grpc_health_v1.NewHealthClient(client.Conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	return err
}

func (s site) testMutualTLS(t *testing.T) {
	keda := s.kedaTLS(t)
	require.NoError(t, checkHealth(t, s.dial(t, keda)))

	anonymous, stranger := keda.Clone(), keda.Clone()
	anonymous.Certificates = nil
	foreign := harness.NewCA(t).Issue(t, "keda-operator").Pair
	stranger.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &foreign, nil }
	for _, client := range []*harness.Client{s.dial(t, anonymous), s.dial(t, stranger), harness.Dial(t, s.Addr)} {
		assert.Equal(t, codes.Unavailable, status.Code(checkHealth(t, client)))
	}

	for config, admitted := range map[*tls.Config]bool{keda: true, anonymous: false, stranger: false} {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		response, err := client.Get("https://" + s.SentinelAddr + "/up")
		if assert.Equal(t, admitted, err == nil, "%v", err) && admitted {
			assert.Equal(t, http.StatusOK, response.StatusCode)
			assert.NoError(t, response.Body.Close())
		}
	}
}

func (s site) testReplicas(t *testing.T) {
	client, err := kube.NewClient(s.kubeconfig)
	require.NoError(t, err)
	workloads := kube.NewWorkloads(client, slog.New(slog.NewTextHandler(t.Output(), nil)))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { workloads.Run(ctx) })
	defer running.Wait()
	defer cancel()

	s.broker.push(t, "watched", 15)
	workload := s.cluster.Deploy(t, harness.Workload{Namespace: "owner", Name: "watched", Triggers: []harness.Trigger{
		s.trigger(map[string]string{"scalerType": "redis", "connectionRef": "shared", "listName": "watched"}),
	}})
	harness.Eventually(t, "three ready replicas", func() error {
		if got, known := workloads.Replicas(workload.Namespace, workload.Name); !known || got.Template == "" || [3]int{got.Desired, got.Ready, got.Total} != [3]int{3, 3, 3} {
			return fmt.Errorf("got %+v, %t", got, known)
		}
		return nil
	})
}

func (s site) testOtherValues(t *testing.T) {
	for _, values := range []string{
		`{tls: {enabled: false}, watchReplicas: false, statusPage: off, inlineConnections: false}`,
		`{tls: {serverSecret: mine, clientSecret: theirs}, triggerAuthentication: {namespaces: ["*"]}}`,
		`
image: {pullSecrets: [pull]}
env: [{name: A, value: b}]
proxy: {https: "http://proxy:3128"}
podLabels: {a: b}
podAnnotations: {a: b}
serviceAccount: {annotations: {a: b}}
nodeSelector: {a: b}
tolerations: [{operator: Exists}]
extraVolumes: [{name: more, emptyDir: {}}]
extraVolumeMounts: [{name: more, mountPath: /more}]
networkPolicy: {metricsFrom: [{namespaceSelector: {}}], egress: [{ports: [{port: 53}]}]}`,
	} {
		apply := s.cluster.KubectlCommand("create", "--dry-run=server", "--validate=strict", "--filename=-")
		apply.Stdin = s.cluster.Helm(t, "template", "other", chartPath(t), "--namespace", releaseNamespace, "--values", harness.WriteFile(t, "values.yaml", values))
		assert.Contains(t, harness.Run(t, apply), "deployment.apps/other created")
	}
}

func (s site) testSidecar(t *testing.T) {
	namespace := s.cluster.Namespace(t)
	s.cluster.Apply(t, `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: kafka, namespace: `+namespace+`}
spec:
  selector: {matchLabels: {app: kafka}}
  template:
    metadata: {labels: {app: kafka}}
    spec:
      containers: [{name: kafka, image: kafka}]
      volumes: [{name: data, emptyDir: {}}]`)
	patched := s.cluster.Kubectl(t, "patch", "statefulset", "kafka", "--namespace", namespace, "--warnings-as-errors",
		"--patch-file", filepath.Join(harness.Root(t), "deploy", "agent-sidecar.yaml"), "--output=jsonpath={.spec.template.spec.containers[*].name}")
	assert.Equal(t, "kafka page-cache-agent", patched)
}

func (s site) testUpgrades(t *testing.T) {
	s.broker.push(t, "upgraded", 5)
	firstFiles, firstTLS, firstPod := s.secret(t, "keda", clientSecret), s.kedaTLS(t), s.template(t)
	client := s.dial(t, firstTLS)
	owner, neighbour := list("owner", "upgraded", "connectionRef", "shared"), list("neighbour", "upgraded", "connectionRef", "shared")
	awaitValid := func(want float64) {
		harness.Eventually(t, "the config to be judged", func() error {
			if got := s.Metric(t, "backlog_scaler_config_valid"); got != want {
				return fmt.Errorf("the metric is %v", got)
			}
			return nil
		})
	}

	// A bad config leaves the old one, whose password goes on rotating.
	s.broker.setPassword(t, "shared", "next-s3cret")
	s.cluster.Apply(t, passwordSecret(releaseNamespace, "shared-login", "next-s3cret"))
	s.upgrade(t, `connections: {shared: {namespaces: [neighbour], keys: {tls: maybe}}}`)
	awaitValid(0)
	assert.Contains(t, s.Log(), "must be enable or disable")
	s.broker.push(t, "upgraded", 5)
	client.AwaitValue(t, owner, 10)
	assert.ErrorContains(t, client.AwaitError(t, neighbour), "no connection")
	assert.Equal(t, firstFiles, s.secret(t, "keda", clientSecret), "certificates survive an upgrade")
	assert.Equal(t, firstPod, s.template(t), "a change of config replaces no pod")

	// A good config takes effect, and so do new certificates, even in a pod that has yet to be replaced.
	s.upgrade(t, `{connections: {shared: {namespaces: [owner, neighbour], keys: {tls: disable}}}, tls: {generation: 2}}`)
	awaitValid(1)
	s.dial(t, s.kedaTLS(t)).AwaitValue(t, neighbour, 10)
	firstTLS.RootCAs = s.kedaTLS(t).RootCAs
	assert.Error(t, checkHealth(t, s.dial(t, firstTLS)), "the old certificate is refused")
	assert.NotContains(t, s.Log(), "-s3cret")
}

// render runs "helm template", with no cluster.
func render(t *testing.T, set string) (manifests, complaint string, err error) {
	return harness.Try(harness.Command{
		Path: harness.HelmBinary(t), Args: []string{"template", chartPath(t), "--set", set},
		Env: []string{"KUBECONFIG=" + harness.WriteFile(t, "kubeconfig", "")},
	})
}

func TestChartRefusesValuesThatCannotWork(t *testing.T) {
	for set, why := range map[string]string{
		"tls.serverSecret=mine":                                     "go together",
		"serviceMonitor.enabled=true":                               "needs networkPolicy.metricsFrom",
		"resources.limits.memory=1GB":                               "not a quantity",
		"tls.certManager.enabled=true":                              "install in keda.namespace",
		"triggerAuthentication.cluster.a={release-name-client-tls}": "no trigger may have",
		"replicaCount=3":                                            "replicaCount",
		"plugins[0].scalerType=rq":                                  "address",
		"connections.c.keys.a=b":                                    "namespaces",
	} {
		_, complaint, err := render(t, set)
		assert.Error(t, err)
		assert.Contains(t, complaint, why)
	}
}

// Argo CD renders with no cluster, and applies whatever has changed.
func TestChartRendersTheSameEachTimeWithCertManager(t *testing.T) {
	for set, issuers := range map[string]int{"keda.namespace=default": 2, "tls.certManager.issuerRef.kind=ClusterIssuer,tls.certManager.issuerRef.name=ours": 0} {
		first, complaint, err := render(t, "tls.certManager.enabled=true,"+set)
		require.NoError(t, err, complaint)
		second, _, _ := render(t, "tls.certManager.enabled=true,"+set)
		assert.Equal(t, first, second)
		assert.Equal(t, issuers, strings.Count(first, "\nkind: Issuer\n"))
		assert.Regexp(t, `(?s)secretName: release-name-tls\n  dnsNames: [^\n]*"release-name.default".*secretName: release-name-client-tls\n`, first)
		assert.NotContains(t, first, "tls.key: ")
	}
}

func TestChartRendersAServiceMonitor(t *testing.T) {
	manifests, complaint, err := render(t, "serviceMonitor.enabled=true,serviceMonitor.labels.release=prometheus,networkPolicy.enabled=false")
	require.NoError(t, err, complaint)
	assert.Regexp(t, `(?s)kind: ServiceMonitor.*\n    release: prometheus\n.*port: metrics`, manifests)
}

func TestChartAddsAPluginAsASidecar(t *testing.T) {
	manifests, complaint, err := render(t, "plugins[0].scalerType=My_RQ,plugins[0].address=127.0.0.1:9400,plugins[0].sidecar.image=rq:1,"+
		"plugins[1].scalerType=far,plugins[1].address=far.invalid:9400,plugins[1].allowPlaintext=true")
	require.NoError(t, err, complaint)
	assert.Regexp(t, `(?s)- image: rq:1\n +name: plugin-my-rq\n.*readOnlyRootFilesystem: true.*name: no-token`, manifests)
	assert.Contains(t, manifests, "publishNotReadyAddresses: true")

	config, err := base64.StdEncoding.DecodeString(regexp.MustCompile(`config.yaml: (\S+)`).FindStringSubmatch(manifests)[1])
	require.NoError(t, err)
	assert.Equal(t, "connections: {}\nplugins:\n- address: 127.0.0.1:9400\n  scalerType: My_RQ\n"+
		"- address: far.invalid:9400\n  allowPlaintext: true\n  scalerType: far\n", string(config))
}
