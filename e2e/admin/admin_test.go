package admin

import (
	"fmt"
	"testing"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// A site is a cluster with the chart installed, and a broker.
type site struct {
	*release
	broker broker
}

const values = `
triggerAuthentication:
  namespaces: [owner, neighbour, rotating, migrated, observed, inherited]
  cluster: {shared: [cluster-login], sly: [copied-certificate]}
observe:
  namespaces: [observed]
connectionSecrets: [shared-login]
connections:
  shared:
    scalerTypes: [redis]
    namespaces: [owner]
    keys:
      address: %s
      username: shared
      password: {file: ../secrets/shared-login/password}
extraArgs: [--secret-refresh=1s]
`

func TestInstalledChart(t *testing.T) {
	s := site{broker: startBroker(t)}
	cluster := harness.StartCluster(t)
	namespaces := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}", releaseNamespace)
	for _, name := range []string{"owner", "neighbour", "rotating", "migrated", "observed", "inherited"} {
		namespaces += fmt.Sprintf("\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name)
	}
	cluster.Apply(t, "---\n"+namespaces+"\n"+passwordSecret(releaseNamespace, "shared-login", "shared-s3cret"))
	s.broker.setPassword(t, "shared", "shared-s3cret")
	s.release = install(t, cluster, fmt.Sprintf(values, s.broker.addr))

	t.Run("as installed", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"the pods pass the restricted standard":  s.testPodsAreAdmitted,
			"the service account has least rights":   s.testRights,
			"only KEDA's certificate is admitted":    s.testMutualTLS,
			"the network admits only KEDA":           s.testNetworkPolicy,
			"ready replicas are watched":             s.testReplicas,
			"namespaces are kept apart":              s.testIsolation,
			"a TriggerAuthentication rotates":        s.testSecretRotation,
			"a migrated object scales as it did":     s.testMigratedObject,
			"a migrated ScaledJob runs jobs":         s.testMigratedJob,
			"built-in triggers are observed":         s.testObserving,
			"other authentications are migrated":     s.testOtherAuthentications,
			"KEDA's certificate reaches no trigger":  s.testClientCertificateStays,
			"the sidecar patch applies":              s.testSidecar,
			"other values pass the API's validation": s.testOtherValues,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	t.Run("the learned state is kept", s.testState)
	t.Run("upgrades", s.testUpgrades)
	t.Run("new certificates", s.testNewCertificates)
}

func passwordSecret(namespace, name, password string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Secret
metadata: {namespace: %s, name: %s}
stringData: {password: %q}
`, namespace, name, password)
}

// login is a TriggerAuthentication called login, with its Secret.
func login(namespace, password string) string {
	return passwordSecret(namespace, "login", password) + fmt.Sprintf(`---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {namespace: %s, name: login}
spec:
  secretTargetRef: [{parameter: password, name: login, key: password}]
`, namespace)
}
