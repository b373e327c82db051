package kube

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
)

type kind struct {
	name     string
	resource schema.GroupVersionResource
}

// errUnreachable marks a failure that says nothing about the object itself.
var errUnreachable = errors.New("the Kubernetes API did not answer")

var (
	// errMissing marks an object that does not exist.
	errMissing = errors.New("there is no")
	// errPerObject marks parameters that depend on the scaled object, in a request that names none.
	errPerObject         = errors.New("it reads the workload's environment")
	errClientCertificate = errors.New("it holds a certificate with which KEDA calls this server, and no trigger may have that")

	triggerAuthentication        = kind{"TriggerAuthentication", keda.WithResource("triggerauthentications")}
	clusterTriggerAuthentication = kind{"ClusterTriggerAuthentication", keda.WithResource("clustertriggerauthentications")}
	scaledObject                 = kind{"ScaledObject", keda.WithResource("scaledobjects")}
	scaledJob                    = kind{"ScaledJob", keda.WithResource("scaledjobs")}
	secret                       = kind{"Secret", schema.GroupVersionResource{Version: "v1", Resource: "secrets"}}
	configMap                    = kind{"ConfigMap", schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}}
)

// A request says what to read. It is for an authentication's parameters, for its spec, or for variables.
type request struct {
	// object is the ScaledObject or ScaledJob in namespace, where the answer depends on it.
	namespace, object string
	// kind and name are the authentication's.
	kind kind
	name string
	// spec asks for the spec itself, as JSON under the key "".
	spec bool
	// variables has the names, with NUL between them.
	variables string
}

// A reader gets objects, each at most once.
type reader struct {
	client dynamic.Interface
	grants Grants
	seen   map[[3]string]map[string]any
}

func (r reader) read(ctx context.Context, q request) (map[string]string, error) {
	if q.variables != "" {
		return r.variables(ctx, q.namespace, q.object, strings.Split(q.variables, "\x00"))
	}
	home, secrets := q.namespace, q.namespace
	if q.kind == clusterTriggerAuthentication {
		home, secrets = "", r.grants.KEDANamespace
	}
	object, err := r.get(ctx, q.kind, home, q.name)
	if err != nil {
		return nil, err
	}
	spec, _ := object["spec"].(map[string]any)
	if q.spec {
		text, err := json.Marshal(spec)
		return map[string]string{"": string(text)}, err
	}
	parameters, err := Parameters(spec, func(kind, name, key string) (string, error) {
		switch {
		case kind == secret.name:
			return r.value(ctx, secret, secrets, name, key)
		case kind == configMap.name:
			return r.value(ctx, configMap, secrets, name, key)
		case q.object == "":
			return "", errPerObject
		}
		env, err := r.environment(ctx, q.namespace, q.object, &name)
		return env[key], err
	})
	// KEDA's external scaler takes its certificate from these, and no broker's scaler does.
	if _, link := parameters["tlsClientKey"]; link && secrets == r.grants.KEDANamespace {
		err = errClientCertificate
	}
	if err != nil {
		return nil, fmt.Errorf("%s %q: %w", q.kind.name, q.name, err)
	}
	return parameters, nil
}

func (r reader) value(ctx context.Context, from kind, namespace, name, key string) (string, error) {
	data, err := r.data(ctx, from, namespace, name)
	value, found := data[key]
	if err == nil && !found {
		err = fmt.Errorf("%s %q has no key %.64q", from.name, name, key)
	}
	return value, err
}

// data returns the values of a Secret or a ConfigMap.
func (r reader) data(ctx context.Context, from kind, namespace, name string) (map[string]string, error) {
	object, err := r.get(ctx, from, namespace, name)
	if err != nil {
		return nil, err
	}
	data, _, err := unstructured.NestedStringMap(object, "data")
	if from != secret {
		return data, err
	}
	for key, text := range data {
		value, err := base64.StdEncoding.DecodeString(text)
		if err == nil && namespace == r.grants.KEDANamespace && r.grants.holdsClientCertificate(value) {
			err = errClientCertificate
		}
		if err != nil {
			return nil, fmt.Errorf("Secret %q: %w", name, err) //nolint:staticcheck // the kind's own spelling
		}
		data[key] = string(value)
	}
	return data, err
}

func (g Grants) holdsClientCertificate(text []byte) bool {
	var chain []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			chain = append(chain, certificate)
		}
	}
	return len(chain) > 0 && g.Admits != nil && g.Admits(chain)
}

// get takes an empty namespace for an object of the whole cluster.
func (r reader) get(ctx context.Context, what kind, namespace, name string) (map[string]any, error) {
	id := [3]string{what.name, namespace, name}
	if object, ok := r.seen[id]; ok {
		return object, nil
	}
	if err := checkName(what, name); err != nil {
		return nil, err
	}
	object, err := r.client.Resource(what.resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	where := fmt.Sprintf("%s %q", what.name, name)
	if namespace != "" {
		where += fmt.Sprintf(" in namespace %q", namespace)
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%w %s", errMissing, where)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("the server may not read %s; an admin grants that with the chart's triggerAuthentication values", where)
	case err != nil:
		return nil, fmt.Errorf("%w for %s %q: %w", errUnreachable, what.name, name, err)
	}
	r.seen[id] = object.Object
	return object.Object, nil
}

// checkName keeps a tenant's text from changing the path of a request.
func checkName(what kind, name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%.64q is not the name of a %s; it must be in the trigger's own namespace", name, what.name)
	}
	return nil
}
