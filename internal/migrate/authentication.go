package migrate

import (
	"errors"
	"fmt"

	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
	"github.com/backlog-scaler/backlog-scaler/internal/standin"
)

// An authentication is a TriggerAuthentication that was among the files.
type authentication struct {
	namespace string
	// parameters has the value standin.Hidden for each that comes from a Secret or ConfigMap.
	parameters map[string]string
	err        error
}

func (m migration) learnAuthentications(documents []document) {
	for _, d := range documents {
		for o := range d.objects() {
			node := at(o.node, "spec")
			var spec map[string]any
			if o.kind != triggerAuthentication || node == nil || node.Decode(&spec) != nil {
				continue
			}
			a := authentication{namespace: o.namespace}
			a.parameters, a.err = kube.Parameters(spec, func(_, _, _ string) (string, error) { return standin.Hidden, nil })
			m.authentications[o.name] = append(m.authentications[o.name], a)
		}
	}
}

// A login is what is known of the parameters that a trigger's authenticationRef gives.
type login struct {
	parameters map[string]string
	// unseen says that the TriggerAuthentication was not among the files, so it may give anything.
	unseen bool
}

// logins returns what a reference may stand for. There can be several, since
// manifests often leave the namespace to the tool that applies them.
func (m migration) logins(namespace string, ref *sentinel.AuthenticationRef) ([]login, error) {
	switch {
	case ref == nil || ref.Name == "":
		return []login{{}}, nil
	case ref.Kind == clusterTriggerAuthentication:
		return nil, fmt.Errorf("it uses the ClusterTriggerAuthentication %q, and the server reads credentials only in the trigger's namespace; "+
			"have an admin make a named connection and use connectionRef", ref.Name)
	case ref.Kind != "" && ref.Kind != triggerAuthentication:
		return nil, fmt.Errorf("authenticationRef has the unknown kind %.64q", ref.Kind)
	}
	var logins []login
	for _, a := range m.authentications[ref.Name] {
		if a.namespace != namespace && a.namespace != "" && namespace != "" {
			continue
		}
		if a.err != nil {
			var errs []error
			for _, reason := range reasons(a.err) {
				errs = append(errs, fmt.Errorf("TriggerAuthentication %q: %s", ref.Name, reason))
			}
			return nil, errors.Join(errs...)
		}
		logins = append(logins, login{parameters: a.parameters})
	}
	if logins == nil {
		logins = []login{{unseen: true}}
	}
	return logins, nil
}
