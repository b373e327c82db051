package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
)

const stateKey = "learned.json"

// ConfigMaps keeps each shard of the learned state in a ConfigMap named Prefix-N. It creates
// none, since Kubernetes cannot limit the right to create to certain names.
type ConfigMaps struct {
	Client            dynamic.Interface
	Namespace, Prefix string
}

// Update implements learned.Medium, and tries again if the other server wrote first.
func (c ConfigMaps) Update(ctx context.Context, shard int, change func([]byte) []byte) error {
	maps := c.Client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace(c.Namespace)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := maps.Get(ctx, fmt.Sprintf("%s-%d", c.Prefix, shard), metav1.GetOptions{})
		if err != nil {
			return err
		}
		stored, _, _ := unstructured.NestedString(object.Object, "data", stateKey)
		data := change([]byte(stored))
		if data == nil {
			return nil
		}
		if err := unstructured.SetNestedField(object.Object, string(data), "data", stateKey); err != nil {
			return err
		}
		_, err = maps.Update(ctx, object, metav1.UpdateOptions{})
		return err
	})
}
