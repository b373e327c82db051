package kube

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// container is the part of one that makes its environment.
type container struct {
	Name    string `json:"name"`
	EnvFrom []struct {
		Prefix    string     `json:"prefix"`
		ConfigMap *envSource `json:"configMapRef"`
		Secret    *envSource `json:"secretRef"`
	} `json:"envFrom"`
	Env []struct {
		Name      string `json:"name"`
		Value     string `json:"value"`
		ValueFrom struct {
			ConfigMap *envSource `json:"configMapKeyRef"`
			Secret    *envSource `json:"secretKeyRef"`
		} `json:"valueFrom"`
	} `json:"env"`
}

type envSource struct {
	Name     string `json:"name"`
	Key      string `json:"key"`
	Optional bool   `json:"optional"`
}

// expansion is what Kubernetes replaces in a variable's value: $(EARLIER), or $$ for a dollar.
var expansion = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// variables returns some of the environment from which KEDA takes an object's FromEnv keys.
func (r reader) variables(ctx context.Context, namespace, object string, names []string) (map[string]string, error) {
	env, err := r.environment(ctx, namespace, object, nil)
	wanted := map[string]string{}
	for _, name := range names {
		wanted[name] = env[name]
	}
	if err != nil {
		return nil, err
	}
	return wanted, nil
}

// environment resolves a container's as KEDA does. An empty name is the first, and nil the object's envSourceContainerName.
func (r reader) environment(ctx context.Context, namespace, object string, name *string) (map[string]string, error) {
	containers, chosen, err := r.containers(ctx, namespace, object)
	if err != nil {
		return nil, err
	} else if name != nil {
		chosen = *name
	}
	at := slices.IndexFunc(containers, func(c container) bool { return chosen == "" || c.Name == chosen })
	if at < 0 {
		return nil, fmt.Errorf("the workload has no container %.64q", chosen)
	}

	// data is empty for an optional source that is missing.
	var errs []error
	data := func(fromConfigMap, fromSecret *envSource) (map[string]string, string) {
		from, source := secret, fromSecret
		if fromConfigMap != nil {
			from, source = configMap, fromConfigMap
		}
		if source == nil {
			return nil, ""
		}
		values, err := r.data(ctx, from, namespace, source.Name)
		if !source.Optional || !errors.Is(err, errMissing) {
			errs = append(errs, err)
		}
		return values, source.Key
	}
	env, size := map[string]string{}, 0
	for _, source := range containers[at].EnvFrom {
		values, _ := data(source.ConfigMap, source.Secret)
		for key, value := range values {
			env[source.Prefix+key] = value
		}
	}
	for _, v := range containers[at].Env {
		if values, key := data(v.ValueFrom.ConfigMap, v.ValueFrom.Secret); v.Value == "" {
			if value, found := values[key]; found {
				env[v.Name] = value
			}
			continue
		}
		env[v.Name] = expansion.ReplaceAllStringFunc(v.Value, func(match string) string {
			if match == "$$" {
				return "$"
			}
			value, known := env[match[2:len(match)-1]]
			if size += len(value); !known || size > maxParameterBytes {
				return match
			}
			return value
		})
	}
	if size > maxParameterBytes {
		errs = append(errs, fmt.Errorf("the workload's variables expand to more than the limit of %d KiB", maxParameterBytes>>10))
	}
	return env, errors.Join(errs...)
}

// containers returns those that a ScaledObject or ScaledJob runs, and its envSourceContainerName.
// KEDA's call does not say which of the two it is for, so a name that both have is an error.
func (r reader) containers(ctx context.Context, namespace, name string) (_ []container, chosen string, _ error) {
	scaled, err := r.get(ctx, scaledObject, namespace, name)
	job, jobErr := r.get(ctx, scaledJob, namespace, name)
	var pod map[string]any
	switch {
	case err == nil && jobErr == nil:
		return nil, "", fmt.Errorf("a ScaledObject and a ScaledJob are both called %q, so it is not clear whose environment to read; rename one", name)
	case jobErr == nil:
		pod, _, _ = unstructured.NestedMap(job, "spec", "jobTargetRef", "template", "spec")
		chosen, _, _ = unstructured.NestedString(job, "spec", "envSourceContainerName")
	case err != nil && errors.Is(jobErr, errUnreachable):
		return nil, "", jobErr
	case err != nil:
		return nil, "", err
	default:
		groupKind, target := scaleTargetOf(scaled)
		resource, known := workloadKinds[groupKind]
		if !known {
			return nil, "", fmt.Errorf("the server cannot read the environment of a %.64s", groupKind.Kind)
		}
		workload, err := r.get(ctx, kind{groupKind.Kind, resource}, namespace, target)
		if err != nil {
			return nil, "", err
		}
		pod, _, _ = unstructured.NestedMap(workload, "spec", "template", "spec")
		chosen, _, _ = unstructured.NestedString(scaled, "spec", "scaleTargetRef", "envSourceContainerName")
	}
	var spec struct {
		Containers []container `json:"containers"`
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(pod, &spec)
	return spec.Containers, chosen, err
}
