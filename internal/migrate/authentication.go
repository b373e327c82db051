package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
	"github.com/backlog-scaler/backlog-scaler/internal/standin"
)

// A login is what is known of the parameters that a trigger's authenticationRef gives.
type login struct {
	// parameters has the value standin.Hidden for each that the manifests do not show, and origins says where that is.
	parameters, origins map[string]string
	identity            podIdentity
	// store names the secret store that some come from, which the server cannot read.
	store string
	// unseen says that the TriggerAuthentication was not among the files, so it may give anything.
	unseen bool
}

type podIdentity struct {
	Provider      string `yaml:"provider"`
	Owner         string `yaml:"identityOwner"`
	RoleARN       string `yaml:"roleArn"`
	ExternalID    string `yaml:"externalID"`
	ID            string `yaml:"identityId"`
	Tenant        string `yaml:"identityTenantId"`
	AuthorityHost string `yaml:"identityAuthorityHost"`
}

// An authentication is a TriggerAuthentication, or one of the cluster, that was among the files.
type authentication struct {
	kind, namespace string
	login
	err error
}

// providers are those of a podIdentity, in any version of KEDA 2.
var providers = []string{"aws", "aws-eks", "aws-kiam", "azure", "azure-workload", "gcp", "none"}

// stores are the fields of a spec that read a secret store.
var stores = []string{"awsSecretManager", "azureKeyVault", "gcpSecretManager", "hashiCorpVault"}

func (m migration) learnAuthentications(d document) {
	for o := range d.objects() {
		if node := at(o.node, "spec"); node != nil && (o.kind == triggerAuthentication || o.kind == clusterTriggerAuthentication) {
			a := authentication{kind: o.kind, namespace: o.namespace}
			a.login, a.err = loginOf(o, node)
			m.authentications[o.name] = append(m.authentications[o.name], a)
		}
	}
}

func loginOf(o object, node *yaml.Node) (l login, err error) {
	var spec map[string]any
	var identity struct {
		PodIdentity podIdentity `yaml:"podIdentity"`
	}
	if node.Decode(&spec) != nil || node.Decode(&identity) != nil {
		return l, errors.New("its spec is malformed")
	}
	if provider := identity.PodIdentity.Provider; provider != "" && !slices.Contains(providers, provider) {
		return l, fmt.Errorf("podIdentity has the provider %.32q, which is none of %s", provider, strings.Join(providers, ", "))
	} else if provider != "none" {
		l.identity = identity.PodIdentity
	}
	maps.DeleteFunc(spec, func(field string, _ any) bool { return field == "podIdentity" || slices.Contains(stores, field) })
	home := "in its own namespace"
	if o.kind == clusterTriggerAuthentication {
		home = "in KEDA's namespace"
	} else if o.namespace != "" {
		home = "in namespace " + o.namespace
	}
	if l.parameters, err = kube.Parameters(spec, func(_, _, _ string) (string, error) { return standin.Hidden, nil }); err != nil {
		return l, err
	}
	l.origins, err = kube.Parameters(spec, func(kind, name, key string) (string, error) {
		if kind == kube.Environment {
			return variableOrigin(key), nil
		}
		return fmt.Sprintf("the key %q of the %s %q, %s", key, kind, name, home), nil
	})
	for _, store := range stores {
		var secrets []map[string]string
		if at(node, store) != nil {
			l.store = store
		}
		if list := follow(node, store, "secrets"); list != nil {
			_ = list.Decode(&secrets) // it keeps the fields that are text
		}
		for _, s := range secrets {
			l.parameters[s["parameter"]] = standin.Hidden
			l.origins[s["parameter"]] = fmt.Sprintf("the secret %q in %s", cmp.Or(s["path"], s["name"], s["id"]), store)
			if key := cmp.Or(s["key"], s["secretKey"]); key != "" {
				l.origins[s["parameter"]] = fmt.Sprintf("the key %q of %s", key, l.origins[s["parameter"]])
			}
		}
	}
	return l, err
}

func variableOrigin(name string) string { return fmt.Sprintf("the workload's variable %q", name) }

// logins returns what a reference may stand for. There can be several, since
// manifests often leave the namespace to the tool that applies them.
func (m migration) logins(namespace string, ref *sentinel.AuthenticationRef) ([]login, error) {
	if ref == nil || ref.Name == "" {
		return []login{{}}, nil
	}
	kind := cmp.Or(ref.Kind, triggerAuthentication)
	if kind != triggerAuthentication && kind != clusterTriggerAuthentication {
		return nil, fmt.Errorf("authenticationRef has the unknown kind %.64q", ref.Kind)
	} else if kind == clusterTriggerAuthentication && ref.Name == m.ClusterAuthentication {
		return nil, fmt.Errorf("its ClusterTriggerAuthentication %q is the one with KEDA's client certificate, which no trigger may have", ref.Name)
	}
	var logins []login
	for _, a := range m.authentications[ref.Name] {
		if a.kind != kind || kind == triggerAuthentication && a.namespace != namespace && a.namespace != "" && namespace != "" {
			continue
		}
		if a.err != nil {
			var errs []error
			for _, reason := range reasons(a.err) {
				errs = append(errs, fmt.Errorf("%s %q: %s", kind, ref.Name, reason))
			}
			return nil, errors.Join(errs...)
		}
		logins = append(logins, a.login)
	}
	if logins == nil {
		logins = []login{{unseen: true}}
	}
	return logins, nil
}
