// Package manifest reads ScaledObjects and ScaledJobs from Kubernetes YAML or JSON.
package manifest

import (
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
	"github.com/backlog-scaler/backlog-scaler/internal/yamlx"
)

// maxBytes is the largest input.
const maxBytes = 64 << 20

// An Object is a ScaledObject or a ScaledJob, as far as explaining it needs.
type Object struct {
	Kind     string `yaml:"kind"`
	Metadata struct {
		Name        string               `yaml:"name"`
		Namespace   string               `yaml:"namespace"`
		Annotations map[string]yaml.Node `yaml:"annotations"`
	} `yaml:"metadata"`
	Spec struct {
		IdleReplicaCount *int32    `yaml:"idleReplicaCount"`
		MinReplicaCount  int32     `yaml:"minReplicaCount"`
		MaxReplicaCount  *int32    `yaml:"maxReplicaCount"`
		PollingInterval  yaml.Node `yaml:"pollingInterval"`
		Advanced         struct {
			ScalingModifiers struct {
				Formula string `yaml:"formula"`
			} `yaml:"scalingModifiers"`
		} `yaml:"advanced"`
		Fallback *struct{}          `yaml:"fallback"`
		Triggers []sentinel.Trigger `yaml:"triggers"`
	} `yaml:"spec"`
}

// Annotation returns the value of one of KEDA's, such as "paused".
func (o Object) Annotation(name string) (value string, set bool) {
	node, set := o.Metadata.Annotations["autoscaling.keda.sh/"+name]
	return strings.TrimSpace(node.Value), set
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
func Read(text []byte) ([]Object, error) {
	roots, err := yamlx.Documents(AsYAML(text))
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, yamlx.Hint(text, 0))
	}
	return collect(nil, roots)
}

func collect(objects []Object, nodes []*yaml.Node) (_ []Object, err error) {
	for _, node := range nodes {
		var head struct {
			APIVersion string    `yaml:"apiVersion"`
			Kind       string    `yaml:"kind"`
			Items      yaml.Node `yaml:"items"`
		}
		switch err = node.Decode(&head); {
		case node.Kind != yaml.MappingNode:
			continue
		case err != nil:
		case head.Kind == "ScaledObject", head.Kind == "ScaledJob":
			objects = append(objects, Object{})
			err = node.Decode(&objects[len(objects)-1])
		case strings.HasSuffix(head.Kind, "List"):
			objects, err = collect(objects, head.Items.Content)
		default:
			if err = CheckKind(head.APIVersion, head.Kind); err != nil {
				err = fmt.Errorf("line %d: %w", node.Line, err)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}
