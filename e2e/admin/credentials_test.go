package admin

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// list is a trigger on a Redis list, with further keys and values in turn.
func list(namespace, name string, keys ...string) *pb.ScaledObjectRef {
	metadata := map[string]string{"scalerType": "redis", "listName": name}
	for pair := range slices.Chunk(keys, 2) {
		metadata[pair[0]] = pair[1]
	}
	return &pb.ScaledObjectRef{Namespace: namespace, Name: "worker", ScalerMetadata: metadata}
}

func (s site) testIsolation(t *testing.T) {
	s.broker.setPassword(t, "owner", "owner-s3cret")
	s.broker.push(t, "private", 7)
	ungranted := s.cluster.Namespace(t)
	s.cluster.Apply(t, login("owner", "owner-s3cret")+login(ungranted, "owner-s3cret"))
	client := s.dial(t, s.kedaTLS(t))
	byLogin := func(namespace string) *pb.ScaledObjectRef {
		return list(namespace, "private", "address", s.broker.addr, "username", "owner", "triggerAuthentication", "login")
	}
	byName := list("owner", "private", "connectionRef", "shared")

	// No call may succeed, even while the owner's samples are fresh.
	refused := func(ref *pb.ScaledObjectRef, why string) {
		t.Helper()
		client.AwaitValue(t, byLogin("owner"), 7)
		client.AwaitValue(t, byName, 7)
		harness.Eventually(t, "the reason "+why, func() error {
			answer, err := client.Evaluate(t.Context(), ref)
			if err == nil {
				t.Fatalf("%v got %+v", ref, answer)
			}
			assert.NotContains(t, err.Error(), "-s3cret")
			if strings.Contains(err.Error(), why) {
				return nil
			}
			return err // a busy machine may give a timeout first
		})
	}
	refused(list("neighbour", "private", "connectionRef", "shared"), `no connection "shared" that namespace "neighbour" may use`)
	refused(list("owner", "private", "connectionRef", "shared", "address", "127.0.0.1:1"), "belongs to the named connection")
	refused(list("neighbour", "private", "address", s.broker.addr), "login refused")
	refused(list("neighbour", "private", "address", s.broker.addr, "triggerAuthentication", "owner/login"), "own namespace")
	refused(byLogin(ungranted), "may not read")
	refused(byLogin("neighbour"), `no TriggerAuthentication "login" in namespace "neighbour"`)
	s.cluster.Apply(t, login("neighbour", "wrong-s3cret"))
	refused(byLogin("neighbour"), "login refused")
}

func (s site) testSecretRotation(t *testing.T) {
	client := s.dial(t, s.kedaTLS(t))
	ref := list("rotating", "rotating", "address", s.broker.addr, "username", "rotating", "triggerAuthentication", "login")
	for i, password := range []string{"first-s3cret", "second-s3cret"} {
		s.broker.setPassword(t, "rotating", password)
		s.broker.push(t, "rotating", 1)
		s.cluster.Apply(t, login("rotating", password+"\n"))
		client.AwaitValue(t, ref, float64(i+1))
	}
	s.cluster.Kubectl(t, "delete", "secret", "login", "--namespace", "rotating")
	harness.Eventually(t, "the deletion to end the trigger", func() error {
		if err := client.AwaitError(t, ref); !strings.Contains(err.Error(), `no Secret "login"`) {
			return err
		}
		return nil
	})
}

// testOtherAuthentications migrates triggers whose login is in the workload's environment, in a
// ClusterTriggerAuthentication, and in both the trigger and a Secret.
func (s site) testOtherAuthentications(t *testing.T) {
	const namespace = "inherited"
	s.broker.setPassword(t, namespace, "inherited-s3cret")
	s.cluster.Apply(t, passwordSecret("keda", "cluster-login", "inherited-s3cret")+login(namespace, "wrong-s3cret")+`---
{apiVersion: keda.sh/v1alpha1, kind: ClusterTriggerAuthentication, metadata: {name: shared}, spec: {secretTargetRef: [{parameter: password, name: cluster-login, key: password}]}}
---
{apiVersion: keda.sh/v1alpha1, kind: TriggerAuthentication, metadata: {name: env, namespace: inherited}, spec: {env: [{parameter: password, name: PASSWORD}]}}`)
	for name, c := range map[string]struct{ kind, authentication, password string }{
		"env": {"TriggerAuthentication", "env", ""}, "cluster": {"ClusterTriggerAuthentication", "shared", ""}, "both": {"TriggerAuthentication", "login", "inherited-s3cret"},
	} {
		s.broker.push(t, "inherited-"+name, 5)
		workload := s.cluster.Deploy(t, harness.Workload{Namespace: namespace, Name: name, Env: map[string]string{"PASSWORD": "inherited-s3cret"}, Triggers: []harness.Trigger{{
			Type: "redis", AuthenticationRef: map[string]string{"name": c.authentication, "kind": c.kind},
			Metadata: map[string]string{"address": s.broker.addr, "username": namespace, "listName": "inherited-" + name, "password": c.password},
		}}})
		workload.WaitReplicas(t, 1)
		s.migrateLive(t, namespace, "scaledobject/"+name, strings.ToLower(c.kind)+"/"+c.authentication)
		s.broker.push(t, "inherited-"+name, 10)
		workload.WaitReplicas(t, 3)
	}
}

// testClientCertificateStays has an admin list, by mistake, a copy of the certificate's key under an innocent name.
func (s site) testClientCertificateStays(t *testing.T) {
	files := s.secret(t, "keda", clientSecret)
	s.cluster.Apply(t, fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: copied-certificate, namespace: keda}, stringData: {a: %q, b: %q}}
---
{apiVersion: keda.sh/v1alpha1, kind: ClusterTriggerAuthentication, metadata: {name: sly}, spec: {secretTargetRef: [{parameter: password, name: copied-certificate, key: b}]}}`,
		files["tls.crt"], files["tls.key"]))
	client := s.dial(t, s.kedaTLS(t))
	for name, why := range map[string]string{"sly": "no trigger may have that", releaseName: "that an admin has listed"} {
		harness.Eventually(t, "the reason "+why, func() error {
			if err := client.AwaitError(t, list("owner", "any", "address", s.broker.addr, "clusterTriggerAuthentication", name)); !strings.Contains(err.Error(), why) {
				return err
			}
			return nil
		})
	}
}
