package observe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/migrate"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A conversion is what migrate makes of an object.
type conversion struct {
	// manifest is the object's own, and input has its authentications too.
	manifest, input string
	before, after   manifest.Object
	findings        []migrate.Finding
	// denied has, by trigger, why its authentication could not be read.
	denied map[int]error
}

// interval is the object's pollingInterval, up to KEDA's default.
func (c *conversion) interval() time.Duration {
	const longest = 30
	seconds, err := strconv.Atoi(c.before.Spec.PollingInterval.Value)
	if err != nil {
		seconds = longest
	}
	return time.Duration(min(seconds, longest)) * time.Second
}

// convert brings c up to date with the object and its authentications.
func (o *Observer) convert(ctx context.Context, c *conversion, scalable kube.Scalable) (err error) {
	if c.manifest != scalable.Manifest {
		if c.before, err = readOne([]byte(scalable.Manifest)); err != nil {
			return err
		}
		c.manifest = scalable.Manifest
	}
	input := c.manifest
	c.denied = map[int]error{}
	for i, t := range c.before.Spec.Triggers {
		ref := t.AuthenticationRef
		if ref == nil || ref.Name == "" || !slices.ContainsFunc(o.Scalers, func(s scalers.Scaler) bool { return s.Type() == t.Type }) {
			continue
		}
		var spec string
		if spec, c.denied[i] = o.Secrets.Spec(ctx, scalable.Namespace, ref.Name, ref.Kind == "ClusterTriggerAuthentication"); c.denied[i] == nil {
			input += fmt.Sprintf("\n---\n"+`{"apiVersion": "keda.sh/v1alpha1", "kind": %q, "metadata": {"namespace": %q, "name": %q}, "spec": %s}`,
				cmp.Or(ref.Kind, "TriggerAuthentication"), scalable.Namespace, ref.Name, spec)
		}
	}
	if input == c.input {
		return nil
	}
	options := migrate.Options{Scalers: o.Scalers, ScalerAddress: "observed:9090", Connections: true, Set: map[string]map[string]string{}}
	for _, scaler := range o.Scalers {
		options.Set[scaler.Type()] = scaler.Migration().Suggested
	}
	result := migrate.Files([][]byte{[]byte(input)}, options)[0]
	if c.after, err = readOne(result.Text); err == nil {
		c.input, c.findings = input, result.Findings
	}
	return err
}

func readOne(text []byte) (manifest.Object, error) {
	objects, err := manifest.Read(text)
	if err != nil {
		return manifest.Object{}, err
	}
	return objects[0], nil
}

// resolve returns a converted trigger as KEDA would send it, with the values of its FromEnv keys.
func (o *Observer) resolve(ctx context.Context, object manifest.Object, index int) (triggers.Ref, error) {
	ref := triggers.Ref{Namespace: object.Metadata.Namespace, Name: object.Metadata.Name, Metadata: maps.Clone(object.Spec.Triggers[index].Metadata)}
	var keys, names []string
	for key, name := range ref.Metadata {
		if strings.HasSuffix(key, scalers.FromEnv) && name != "" {
			keys, names = append(keys, key), append(names, name)
		}
	}
	if keys == nil {
		return ref, nil
	}
	values, err := o.Secrets.Variables(ctx, ref.Namespace, ref.Name, names)
	if err != nil {
		return ref, fmt.Errorf("%s: %w", slices.Min(keys), err)
	}
	for i, key := range keys {
		ref.Metadata[key] = values[names[i]]
	}
	return ref, nil
}
