package migrate

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/standin"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	connectionRef = "connectionRef"
	// secretsFolder is where the chart mounts each of its connectionSecrets.
	secretsFolder = "/etc/backlog-scaler/secrets"
)

// A Connection is a named one that converted triggers need, since only an admin may grant what they use.
type Connection struct {
	// Name follows from the rest, less Namespace, so a second run gives the same.
	Name, ScalerType, Namespace string
	// Keys has the values that the manifests show. Files has the paths of the rest, in a Secret called Name.
	Keys, Files map[string]string
	// Todo is what the admin must grant or make, a sentence each.
	Todo []string
	// Secret says that the connection needs that Secret.
	Secret bool
}

var clouds = map[string]string{"aws": "aws", "aws-eks": "aws", "aws-kiam": "aws", "azure-workload": "azure", "azure": "azure", "gcp": "gcp"}

// cloud returns the one in which the built-in logs in with a pod's identity, or "".
func (c *changes) cloud(rules scalers.Migration) string {
	cloud := clouds[c.login.identity.Provider]
	// Without keys of its own, the built-in uses the operator's identity, and may assume a role with it.
	if owner := c.Seen("identityOwner"); cloud == "" && (owner != "" && owner != "pod" || c.login.parameters["awsRoleArn"] != "") {
		cloud = "aws"
	}
	if key, uses := rules.Identities[cloud]; !uses || key != "" && !c.Given(key) {
		return ""
	}
	return cloud
}

// needsConnection says what in a trigger only a named connection can give, or is "".
func (c *changes) needsConnection(rules scalers.Migration) string {
	for _, key := range slices.Sorted(maps.Keys(rules.Files)) {
		if c.Given(key) {
			return "a file on the server, for " + key
		}
	}
	switch l := c.login; {
	case c.cloud(rules) != "":
		return "a cloud identity"
	case l.store != "":
		return "secrets from " + l.store
	case l.identity.Provider != "" && len(l.parameters) > 0:
		return "a TriggerAuthentication with a pod identity"
	}
	return ""
}

// A draftConnection has each key's value, or standin.Hidden and its origin.
type draftConnection struct {
	values, origins map[string]string
	todo            []string
}

func (d *draftConnection) set(key, value, origin string) {
	delete(d.origins, key)
	if d.values[key] = value; value == standin.Hidden {
		d.origins[key] = origin
	} else if value == "" {
		delete(d.values, key)
	}
}

// moveToConnection takes the connection's keys, and all of the login's parameters, out of the trigger.
// It returns them as the parser would get them too.
func (c *changes) moveToConnection(scaler scalers.Scaler, o object, namespace string) (Connection, map[string]string) {
	rules, d := scaler.Migration(), draftConnection{values: map[string]string{}, origins: map[string]string{}}
	cloud, operator := c.cloud(rules), cmp.Or(c.Seen("identityOwner"), "pod") != "pod"
	keys := map[string]bool{}
	for _, key := range scaler.Keys() {
		keys[key.Name] = true
		names := append([]string{key.Name}, key.Aliases...)
		inLogin := slices.IndexFunc(names, func(name string) bool { return c.login.parameters[name] != "" })
		if inLogin < 0 && (!key.Connection || key.Open) {
			continue
		}
		var fromEnv bool
		for _, name := range names {
			if variable := c.take(name + scalers.FromEnv); variable != "" && d.values[key.Name] == "" {
				d.set(key.Name, standin.Hidden, variableOrigin(variable))
				fromEnv = true
			}
			if value := c.take(name); value != "" {
				d.set(key.Name, value, "")
				fromEnv = false
			}
		}
		if inLogin >= 0 && (d.values[key.Name] == "" || rules.PrefersAuth(key.Name, fromEnv)) {
			d.set(key.Name, c.login.parameters[names[inLogin]], c.login.origins[names[inLogin]])
		}
	}
	if cloud != "" {
		d.useIdentity(cloud, c.login.identity, operator, keys["identityProvider"])
	}
	for key, origin := range d.origins {
		if strings.HasPrefix(origin, "the workload's") {
			d.origins[key] = fmt.Sprintf("%s, for %s %s/%s", origin, o.kind, namespace, o.name)
		} else {
			d.origins[key] = strings.Replace(origin, "in its own namespace", "in namespace "+namespace, 1)
		}
	}
	return d.finish(scaler, namespace)
}

// useIdentity has the server log in as itself, in place of any other login to that cloud.
func (d *draftConnection) useIdentity(cloud string, identity podIdentity, operator, nameCloud bool) {
	for _, key := range []string{"identityOwner", "awsAccessKeyID", "awsSecretAccessKey", "awsSessionToken", "credentials"} {
		d.set(key, "", "")
	}
	if d.set("serverIdentity", "true", ""); nameCloud {
		d.set("identityProvider", cloud, "")
	}
	grant := "Give the server's identity the rights to read this backlog that KEDA's operator has."
	switch cloud {
	case "aws":
		switch provider := identity.Provider; {
		case provider != "aws" && operator:
			d.set("awsRoleArn", "", "")
		case provider == "aws" && identity.RoleARN != "":
			d.set("awsRoleArn", identity.RoleARN, "")
			d.set("awsExternalID", identity.ExternalID, "")
		case provider == "aws" && identity.Owner == "workload", provider == "aws-eks", provider == "aws-kiam":
			d.set("awsRoleArn", standin.Hidden, "the workload's role, as in its service account's eks.amazonaws.com/role-arn annotation")
		}
		if role := d.values["awsRoleArn"]; role != "" {
			grant = fmt.Sprintf("Let the server's AWS identity assume the role %s.", strings.Replace(role, standin.Hidden, "in awsRoleArn", 1))
		}
	case "azure":
		d.set("azureClientID", identity.ID, "")
		d.set("azureTenantID", identity.Tenant, "")
		d.set("activeDirectoryEndpoint", cmp.Or(identity.AuthorityHost, d.values["activeDirectoryEndpoint"]), d.origins["activeDirectoryEndpoint"])
		if d.values["namespace"] != "" {
			d.set("connection", "", "")
		}
		if identity.ID != "" {
			grant = fmt.Sprintf("Give the Azure identity %s a federated credential for the server's service account.", identity.ID)
		}
	}
	d.todo = append(d.todo, grant)
}

func (d *draftConnection) finish(scaler scalers.Scaler, namespace string) (Connection, map[string]string) {
	name := fmt.Sprintf("%s-%.4x", scaler.Type(), sha256.Sum256(fmt.Appendf(nil, "%q %q", d.values, d.origins))) // maps print in order
	c := Connection{Name: name, ScalerType: scaler.Type(), Namespace: namespace, Keys: map[string]string{}, Files: map[string]string{}, Todo: d.todo}
	named := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(d.values)) {
		value, file := d.values[key], path.Join(secretsFolder, name, key)
		if pathKey := scaler.Migration().Files[key]; pathKey != "" {
			c.Keys[pathKey], named[pathKey] = file, file
		} else if named[key] = value; value == standin.Hidden {
			c.Files[key] = file
		} else {
			c.Keys[key] = value
			continue
		}
		c.Secret = true
		c.Todo = append(c.Todo, fmt.Sprintf("In the server's namespace, give the Secret %s the key %s, with %s.", name, key, cmp.Or(d.origins[key], "the text that the trigger had")))
	}
	return c, named
}

// useConnection removes what belongs to a named connection that cannot be seen.
func (c *changes) useConnection(scaler scalers.Scaler) {
	for _, key := range scaler.Keys() {
		for _, name := range append([]string{key.Name}, key.Aliases...) {
			if key.Connection && !key.Open {
				c.Remove(name, "which belongs in the named connection")
				c.Remove(name+scalers.FromEnv, "which belongs in the named connection")
			}
		}
	}
}

// connect decides where a trigger gets its login, and checks the result.
func (m migration) connect(scaler scalers.Scaler, o object, c *changes, logins []login) error {
	need := c.needsConnection(scaler.Migration())
	switch {
	case c.metadata[connectionRef] != "":
		c.useConnection(scaler)
		c.loginUnused = true
		return check(scaler, c.metadata, login{unseen: true}, nil)
	case need == "":
		for _, l := range logins {
			if err := check(scaler, c.metadata, l, nil); err != nil {
				return err
			} else if other := (changes{metadata: c.metadata, login: l}); other.needsConnection(scaler.Migration()) != "" {
				return errAmbiguous
			}
		}
		// All that it has is an identity that this trigger does not use.
		c.loginUnused = c.login.identity.Provider != ""
		return nil
	case !m.Connections:
		return fmt.Errorf("it needs %s, which only an admin's named connection can give; pass --connections FILE to have that written", need)
	case slices.ContainsFunc(logins, func(l login) bool { return fmt.Sprint(l) != fmt.Sprint(c.login) }):
		return errAmbiguous
	case c.login.unseen:
		c.notes = append(c.notes, "its TriggerAuthentication is not in the input, so the connection lacks any keys that it gives")
	}
	connection, named := c.moveToConnection(scaler, o, cmp.Or(o.namespace, m.Namespace))
	c.connection, c.loginUnused = &connection, true
	if c.Add(connectionRef, connection.Name, "since it needs "+need); o.namespace == "" {
		c.notes = append(c.notes, fmt.Sprintf("the object states no namespace, so the connection is for %q; --namespace changes that", m.Namespace))
	}
	return check(scaler, c.metadata, login{}, named)
}

var errAmbiguous = errors.New("the input has several different authentications of that name; give them namespaces, or migrate them apart")
