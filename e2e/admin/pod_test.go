package admin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func (s site) testNetworkPolicy(t *testing.T) {
	policy := get[networkingv1.NetworkPolicy](t, s.cluster, networkingv1.SchemeGroupVersion.WithResource("networkpolicies"), releaseNamespace, releaseName)
	require.Len(t, policy.Spec.Ingress, 1)
	rule := policy.Spec.Ingress[0]
	require.Len(t, rule.From, 1)
	assert.Equal(t, map[string]string{"kubernetes.io/metadata.name": "keda"}, rule.From[0].NamespaceSelector.MatchLabels)
	assert.Equal(t, map[string]string{"app": "keda-operator"}, rule.From[0].PodSelector.MatchLabels)
	var admitted []int32
	for _, port := range rule.Ports {
		admitted = append(admitted, port.Port.IntVal)
	}
	assert.Equal(t, []int32{9090, 9190}, admitted)

	// The Service leads each of them to the container's port of that number.
	containerPorts, served := map[string]int32{}, map[int32]int32{}
	for _, port := range s.pod(t).Containers[0].Ports {
		containerPorts[port.Name] = port.ContainerPort
	}
	for _, port := range get[corev1.Service](t, s.cluster, corev1.SchemeGroupVersion.WithResource("services"), releaseNamespace, releaseName).Spec.Ports {
		served[port.Port] = containerPorts[port.TargetPort.StrVal]
	}
	assert.Equal(t, map[int32]int32{9090: 9090, 9091: 9091, 9190: 9190}, served)
}

func TestChartSetsTheEnvironment(t *testing.T) {
	const direct = "$(KUBERNETES_SERVICE_HOST),.svc,.cluster.local,169.254.0.0/16"
	for set, want := range map[string][]string{
		"logLevel=info":                                    {"GOMEMLIMIT=858993459"},
		"resources.limits.memory=1.5G":                     {"GOMEMLIMIT=1200000000"},
		"resources.limits.memory=500000000":                {"GOMEMLIMIT=400000000"},
		"resources.limits=null":                            nil,
		"env[0].name=GOMEMLIMIT,env[0].value=100MiB":       {"GOMEMLIMIT=100MiB"},
		"proxy.https=http://out:3128,proxy.noProxy={.lan}": {"GOMEMLIMIT=858993459", "HTTPS_PROXY=http://out:3128", "NO_PROXY=" + direct + ",.lan"},
	} {
		manifests, complaint, err := render(t, set)
		require.NoError(t, err, complaint)
		_, document, _ := strings.Cut(manifests, "templates/deployment.yaml\n")
		document, _, _ = strings.Cut(document, "\n---")
		var deployment appsv1.Deployment
		require.NoError(t, yaml.Unmarshal([]byte(document), &deployment))
		var env []string
		for _, variable := range deployment.Spec.Template.Spec.Containers[0].Env {
			env = append(env, variable.Name+"="+variable.Value)
		}
		assert.Equal(t, want, env, set)
	}
}
