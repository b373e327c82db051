// Package kube reads from the Kubernetes API, and answers from memory: the replicas of
// scaled workloads, TriggerAuthentications, and the objects that are observed.
// It writes only the ConfigMaps of the learned state.
package kube

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

var keda = schema.GroupVersion{Group: "keda.sh", Version: "v1alpha1"}

// objectName identifies an object of a known kind.
type objectName struct{ namespace, name string }

// NewClient returns a client for the cluster in the kubeconfig file or, if that
// is "", for the pod's own cluster. It reads neither $KUBECONFIG nor ~/.kube.
func NewClient(kubeconfig string) (dynamic.Interface, error) {
	config, err := restConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.UserAgent = "backlog-scaler"
	// The default of 5 requests a second would stall a restart. Callers set their own pace.
	config.QPS = -1
	return dynamic.NewForConfig(config)
}

func restConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("outside a pod, the Kubernetes API needs --kubeconfig: %w", err)
		}
		return config, nil
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig %s: %w", kubeconfig, err)
	}
	return config, nil
}
