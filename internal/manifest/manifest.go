// Package manifest reads ScaledObjects and ScaledJobs from Kubernetes YAML or JSON.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/yamlhint"
)

// maxBytes is the largest input.
const maxBytes = 64 << 20

// An Object is a ScaledObject or a ScaledJob, as far as explaining it needs.
type Object struct {
	Kind     string `yaml:"kind"`
	Metadata struct {
		Name      string `yaml:"name"`
		Namespace string `yaml:"namespace"`
	} `yaml:"metadata"`
	Spec struct {
		IdleReplicaCount *int32    `yaml:"idleReplicaCount"`
		MinReplicaCount  int32     `yaml:"minReplicaCount"`
		MaxReplicaCount  *int32    `yaml:"maxReplicaCount"`
		Fallback         *struct{} `yaml:"fallback"`
		Triggers         []Trigger `yaml:"triggers"`
	} `yaml:"spec"`
}

// A Trigger is one of an Object's triggers.
type Trigger struct {
	Type       string            `yaml:"type"`
	MetricType string            `yaml:"metricType"`
	Metadata   map[string]string `yaml:"metadata"`
}

// External reports whether KEDA hands the trigger to an external scaler.
func (t Trigger) External() bool {
	kind := strings.TrimSpace(t.Type)
	return kind == "external" || kind == "external-push"
}

// ReadAll returns a manifest's bytes, and refuses more than the limit.
func ReadAll(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("the input is over the limit of %d MiB; split it, by namespace for example", maxBytes>>20)
	}
	return text, err
}

// Read returns the objects in a stream of documents, those inside lists too.
func Read(r io.Reader) ([]Object, error) {
	text, err := ReadAll(r)
	if err != nil {
		return nil, err
	}
	var objects []Object
	for decoder := yaml.NewDecoder(bytes.NewReader(AsYAML(text))); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w%s", err, yamlhint.For(text, 0))
		}
		if objects, err = collect(objects, document.Content[0]); err != nil {
			return nil, err
		}
	}
}

func collect(objects []Object, node *yaml.Node) ([]Object, error) {
	if node.Kind != yaml.MappingNode {
		return objects, nil
	}
	var head struct {
		APIVersion string    `yaml:"apiVersion"`
		Kind       string    `yaml:"kind"`
		Items      yaml.Node `yaml:"items"`
	}
	err := node.Decode(&head)
	switch {
	case err != nil:
	case head.Kind == "ScaledObject", head.Kind == "ScaledJob":
		var object Object
		err = node.Decode(&object)
		objects = append(objects, object)
	case strings.HasSuffix(head.Kind, "List"):
		for i := 0; i < len(head.Items.Content) && err == nil; i++ {
			objects, err = collect(objects, head.Items.Content[i])
		}
	default:
		if err = CheckKind(head.APIVersion, head.Kind); err != nil {
			err = fmt.Errorf("line %d: %w", node.Line, err)
		}
	}
	return objects, err
}
