package harness

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// The resources that tests read most.
var (
	Namespaces    = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	Pods          = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	Events        = schema.GroupVersionResource{Version: "v1", Resource: "events"}
	HPAs          = schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}
	Secrets       = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	Deployments   = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	ScaledObjects = schema.GroupVersionResource{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"}
	ScaledJobs    = schema.GroupVersionResource{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledjobs"}
)

// Kubectl runs kubectl as the administrator and returns its output.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return Run(t, c.KubectlCommand(args...))
}

// KubectlCommand returns what [Cluster.Kubectl] would run, for use with [Try].
func (c *Cluster) KubectlCommand(args ...string) Command {
	return c.tool(filepath.Join(c.bin, "kubectl"), args)
}

// Helm runs helm as the administrator and returns its output.
func (c *Cluster) Helm(t testing.TB, args ...string) string {
	t.Helper()
	return Run(t, c.tool(HelmBinary(t), args))
}

// HelmBinary returns the path of helm, for commands that need no cluster.
func HelmBinary(t testing.TB) string {
	t.Helper()
	return filepath.Join(Conda(t, "kubernetes-helm=4.2.0"), "bin", "helm")
}

func (c *Cluster) tool(path string, args []string) Command {
	return Command{Path: path, Args: args, Env: []string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + c.home}}
}

// Apply applies YAML documents.
func (c *Cluster) Apply(t testing.TB, manifests string) {
	t.Helper()
	command := c.KubectlCommand("apply", "--server-side", "--force-conflicts", "--filename=-")
	command.Stdin = manifests
	Run(t, command)
}

// Get reads an object.
func (c *Cluster) Get(t testing.TB, resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured {
	t.Helper()
	found, err := c.Dynamic.Resource(resource).Namespace(namespace).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return found
}

// Patch changes an object with a JSON merge patch.
func (c *Cluster) Patch(t testing.TB, resource schema.GroupVersionResource, namespace, name, patch string) {
	t.Helper()
	_, err := c.Dynamic.Resource(resource).Namespace(namespace).Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(t, err)
}

// Namespace makes a new namespace and returns its name.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	return c.create(t, Namespaces, "", object{"kind": "Namespace", "metadata": object{"generateName": "test-"}}).GetName()
}

// Token returns a token for an existing service account.
func (c *Cluster) Token(t testing.TB, namespace, serviceAccount string) string {
	t.Helper()
	return strings.TrimSpace(c.Kubectl(t, "create", "token", serviceAccount, "--namespace", namespace))
}

// KubeconfigFor returns the path of a kubeconfig with only the rights of an existing service account.
func (c *Cluster) KubeconfigFor(t testing.TB, namespace, serviceAccount string) string {
	t.Helper()
	return c.writeKubeconfig(t, c.Token(t, namespace, serviceAccount))
}

type object = map[string]any

func (c *Cluster) create(t testing.TB, resource schema.GroupVersionResource, namespace string, content object) *unstructured.Unstructured {
	t.Helper()
	content["apiVersion"] = resource.GroupVersion().String()
	created, err := c.Dynamic.Resource(resource).Namespace(namespace).Create(t.Context(),
		&unstructured.Unstructured{Object: content}, metav1.CreateOptions{FieldValidation: "Strict"})
	require.NoError(t, err)
	return created
}
