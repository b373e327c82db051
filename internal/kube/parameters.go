package kube

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Limits on one TriggerAuthentication.
const (
	maxParameters     = 64
	maxParameterBytes = 256 << 10 // all values together
)

// authenticationSpec is the part of a TriggerAuthentication's spec that we honour.
type authenticationSpec struct {
	Env                []variable  `json:"env"`
	ConfigMapTargetRef []reference `json:"configMapTargetRef"`
	SecretTargetRef    []reference `json:"secretTargetRef"`
	OAuth2             *oauth2Spec `json:"oauth2"`
}

// A reference takes one parameter from a key of a Secret or ConfigMap.
type reference struct {
	Parameter string `json:"parameter"`
	Name      string `json:"name"`
	Key       string `json:"key"`
}

// A variable takes one parameter from the environment of the scaled workload.
type variable struct {
	Parameter string `json:"parameter"`
	Name      string `json:"name"`
	Container string `json:"containerName"`
}

// Environment is the kind that Parameters reads a workload's variable from. Its name is a container's, or empty for the first.
const Environment = "environment"

type oauth2Spec struct {
	ClientID     string `json:"clientId"`
	ClientSecret struct {
		ValueFrom struct {
			SecretKeyRef reference `json:"secretKeyRef"`
		} `json:"valueFrom"`
	} `json:"clientSecret"`
	TokenURL       string            `json:"tokenUrl"`
	Scopes         []string          `json:"scopes"`
	TokenURLParams map[string]string `json:"tokenUrlParams"`
}

// Parameters returns the parameters that a TriggerAuthentication's spec gives, or
// an error that names what the server cannot honour. read gives the value of a
// key in a "Secret", a "ConfigMap" or the Environment.
func Parameters(spec map[string]any, read func(kind, name, key string) (string, error)) (map[string]string, error) {
	if err := checkSources(spec); err != nil {
		return nil, err
	}
	var typed authenticationSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &typed); err != nil {
		return nil, fmt.Errorf("its spec is malformed: %w", err)
	}
	if n := len(typed.Env) + len(typed.ConfigMapTargetRef) + len(typed.SecretTargetRef); n > maxParameters {
		return nil, fmt.Errorf("it has %d parameters, and the limit is %d", n, maxParameters)
	}

	// As in KEDA, a ConfigMap overrides the environment, a Secret both, and oauth2 all three.
	parameters := map[string]string{}
	size := 0
	take := func(from kind, references ...reference) error {
		for _, ref := range references {
			value, err := read(from.name, ref.Name, ref.Key)
			if err != nil {
				return fmt.Errorf("parameter %.64q: %w", ref.Parameter, err)
			}
			if size += len(value); size > maxParameterBytes {
				return fmt.Errorf("its values come to more than the limit of %d KiB", maxParameterBytes>>10)
			}
			parameters[ref.Parameter] = value
		}
		return nil
	}
	for _, v := range typed.Env {
		if err := take(kind{name: Environment}, reference{v.Parameter, v.Container, v.Name}); err != nil {
			return nil, err
		}
	}
	if err := take(configMap, typed.ConfigMapTargetRef...); err != nil {
		return nil, err
	}
	if err := take(secret, typed.SecretTargetRef...); err != nil {
		return nil, err
	}
	if oauth := typed.OAuth2; oauth != nil {
		ref := oauth.ClientSecret.ValueFrom.SecretKeyRef
		if ref.Parameter = "clientSecret"; ref.Name != "" {
			if err := take(secret, ref); err != nil {
				return nil, err
			}
		}
		maps.Copy(parameters, oauth.parameters())
	}
	return parameters, nil
}

// parameters spells the settings as KEDA hands them to a built-in scaler.
func (o oauth2Spec) parameters() map[string]string {
	parameters := map[string]string{"oauthTokenURI": o.TokenURL, "clientID": o.ClientID}
	if len(o.Scopes) > 0 {
		parameters["scopes"] = strings.Join(o.Scopes, ",")
	}
	if len(o.TokenURLParams) > 0 {
		query := url.Values{}
		for name, value := range o.TokenURLParams {
			query.Set(name, value)
		}
		parameters["endpointParams"] = query.Encode()
	}
	return parameters
}

// checkSources refuses every source of parameters but those in authenticationSpec.
func checkSources(spec map[string]any) error {
	var errs []error
	for _, source := range slices.Sorted(maps.Keys(spec)) {
		if list, isList := spec[source].([]any); spec[source] == nil || isList && len(list) == 0 {
			continue
		}
		instead := "copy its values into a Secret, or have an admin make a named connection, as migrate --connections does"
		switch source {
		case "secretTargetRef", "configMapTargetRef", "env", "oauth2":
			continue
		case "podIdentity":
			if provider, _, _ := unstructured.NestedString(spec, source, "provider"); provider == "none" {
				continue
			}
			instead = "have an admin make a named connection with serverIdentity, as migrate --connections does"
		}
		errs = append(errs, fmt.Errorf("%.64s is not supported: %s", source, instead))
	}
	return errors.Join(errs...)
}
