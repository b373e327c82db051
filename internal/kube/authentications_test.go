package kube

import (
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	refresh      = 30 * time.Second
	passwordSpec = `spec: {secretTargetRef: [{parameter: password, name: login, key: pw}]}`
)

func putPassword(api *fakeAPI, namespace, password string) {
	api.put("secrets", namespace, "login", `data: {pw: "`+base64.StdEncoding.EncodeToString([]byte(password))+`"}`)
}

// withLogin runs test on a fake clock, with the TriggerAuthentication a/broker.
func withLogin(t *testing.T, test func(*testing.T, *fakeAPI, *Authentications)) {
	synctest.Test(t, func(t *testing.T) {
		api := newFakeAPI(t)
		api.put("triggerauthentications", "a", "broker", passwordSpec)
		putPassword(api, "a", "first")
		a := NewAuthentications(api, Grants{Namespaced: true}, refresh, slog.New(slog.DiscardHandler))
		defer a.Close()
		test(t, api, a)
	})
}

func assertPassword(t *testing.T, a *Authentications, want string) {
	t.Helper()
	got, err := a.Lookup(t.Context(), "a", "worker", "broker", false)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"password": want}, got)
}

func assertRefused(t *testing.T, a *Authentications, namespace, name, why string) {
	t.Helper()
	got, err := a.Lookup(t.Context(), namespace, "worker", name, false)
	assert.ErrorContains(t, err, why)
	assert.Nil(t, got)
}

func TestCallsShareOneRead(t *testing.T) {
	withLogin(t, func(t *testing.T, api *fakeAPI, a *Authentications) {
		var calls sync.WaitGroup
		for range 100 {
			calls.Go(func() { assertPassword(t, a, "first") })
		}
		calls.Wait()
		assert.Equal(t, 1, api.count("get secrets"))
	})
}

func TestASecretRotates(t *testing.T) {
	withLogin(t, func(t *testing.T, api *fakeAPI, a *Authentications) {
		assertPassword(t, a, "first")
		putPassword(api, "a", "second \n")
		time.Sleep(refresh + time.Millisecond)
		assertPassword(t, a, "second \n")
	})
}

func TestValuesOutliveAnOutageOnly(t *testing.T) {
	for why, revoke := range map[string]func(*fakeAPI){
		`there is no Secret "login"`:                 func(api *fakeAPI) { api.remove("secrets", "a", "login") },
		`there is no TriggerAuthentication "broker"`: func(api *fakeAPI) { api.remove("triggerauthentications", "a", "broker") },
		`Secret "login" has no key "pw"`:             func(api *fakeAPI) { api.put("secrets", "a", "login", `data: {}`) },
		"the server may not read":                    func(api *fakeAPI) { api.fail(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))) },
	} {
		withLogin(t, func(t *testing.T, api *fakeAPI, a *Authentications) {
			assertPassword(t, a, "first")
			api.fail(apierrors.NewServiceUnavailable("down"))
			time.Sleep(10 * time.Minute)
			assertPassword(t, a, "first")

			api.fail(nil)
			revoke(api)
			time.Sleep(refresh + time.Millisecond)
			assertRefused(t, a, "a", "broker", why)

			api.fail(apierrors.NewServiceUnavailable("down"))
			time.Sleep(refresh + time.Millisecond)
			assertRefused(t, a, "a", "broker", "did not answer")
		})
	}
}

func TestALateSecretIsFoundSoon(t *testing.T) {
	withLogin(t, func(t *testing.T, api *fakeAPI, a *Authentications) {
		api.remove("secrets", "a", "login")
		assertRefused(t, a, "a", "broker", "no Secret")
		putPassword(api, "a", "late")
		time.Sleep(firstRetry + time.Millisecond)
		assertPassword(t, a, "late")
	})
}

func TestANamespaceReachesOnlyItsOwnObjects(t *testing.T) {
	withLogin(t, func(t *testing.T, api *fakeAPI, a *Authentications) {
		assertPassword(t, a, "first")
		assertRefused(t, a, "b", "broker", `no TriggerAuthentication "broker" in namespace "b"`)
		assertRefused(t, a, "b", "a/broker", "own namespace")
		assertRefused(t, a, "", "broker", "not the name of a namespace")

		api.put("triggerauthentications", "b", "same", passwordSpec)
		assertRefused(t, a, "b", "same", `no Secret "login" in namespace "b"`)
		api.put("triggerauthentications", "b", "path", strings.Replace(passwordSpec, "login", "../../a/secrets/login", 1))
		assertRefused(t, a, "b", "path", "own namespace")
	})
}

func TestWhatIsNotAskedForIsDropped(t *testing.T) {
	withLogin(t, func(t *testing.T, api *fakeAPI, a *Authentications) {
		assertPassword(t, a, "first")
		time.Sleep(keepUnused + 2*refresh)
		reads := api.count("get secrets")
		time.Sleep(time.Hour)
		assert.Equal(t, reads, api.count("get secrets"))
		assertPassword(t, a, "first")
	})
}

func TestOneNamespaceCannotFillTheCache(t *testing.T) {
	withLogin(t, func(t *testing.T, _ *fakeAPI, a *Authentications) {
		for i := range maxPerNamespace {
			assertRefused(t, a, "greedy", fmt.Sprint("n", i), "there is no")
		}
		assertRefused(t, a, "greedy", "more", "which is the limit")
		assertPassword(t, a, "first")
		time.Sleep(3 * keepUnusedFailed)
		assertRefused(t, a, "greedy", "more", "there is no")
	})
}

func TestParametersComeAsKEDAGivesThem(t *testing.T) {
	withLogin(t, func(t *testing.T, api *fakeAPI, a *Authentications) {
		api.put("configmaps", "a", "login", `data: {pw: overridden, user: ann}`)
		api.put("triggerauthentications", "a", "all", `
spec:
  podIdentity: {provider: none}
  env: []
  configMapTargetRef: [{parameter: password, name: login, key: pw}, {parameter: username, name: login, key: user}]
  secretTargetRef: [{parameter: password, name: login, key: pw}]
  oauth2:
    type: clientCredentials
    clientId: id
    clientSecret: {valueFrom: {secretKeyRef: {name: login, key: pw}}}
    tokenUrl: https://login.example/token
    scopes: [read, list]
    tokenUrlParams: {audience: a b}`)
		got, err := a.Lookup(t.Context(), "a", "worker", "all", false)
		require.NoError(t, err)
		assert.Equal(t, map[string]string{
			"username": "ann", "password": "first", "clientID": "id", "clientSecret": "first",
			"oauthTokenURI": "https://login.example/token", "scopes": "read,list", "endpointParams": "audience=a+b",
		}, got)
		assert.Equal(t, 1, api.count("get secrets"))
	})
}

func TestTheEnvironmentComesAsKEDAGivesIt(t *testing.T) {
	withLogin(t, func(t *testing.T, api *fakeAPI, a *Authentications) {
		const pod = `{spec: {containers: [
  {name: first, envFrom: [{prefix: DB_, configMapRef: {name: settings}}, {secretRef: {name: gone, optional: true}}], env: [
    {name: PW, valueFrom: {secretKeyRef: {name: login, key: pw}}},
    {name: URL, value: "$(DB_user):$(PW)@$(UNSET) $$(PW)"},
    {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]},
  {name: second, env: [{name: PW, value: other}]}]}}`
		api.put("configmaps", "a", "settings", `data: {user: ann}`)
		api.put("deployments", "a", "billing", `spec: {template: `+pod+`}`)
		api.put("scaledobjects", "a", "worker", `spec: {scaleTargetRef: {name: billing, envSourceContainerName: second}}`)
		api.put("scaledjobs", "a", "job", `spec: {jobTargetRef: {template: `+pod+`}}`)
		api.put("triggerauthentications", "a", "env", `spec: {env: [{parameter: host, name: URL}, {parameter: password, name: PW, containerName: second}]}`)
		for object, variable := range map[string]string{"worker": "other", "job": "first"} {
			got, err := a.Lookup(t.Context(), "a", object, "env", false)
			require.NoError(t, err)
			assert.Equal(t, map[string]string{"host": "ann:first@$(UNSET) $(PW)", "password": "other"}, got)
			got, err = a.Variables(t.Context(), "a", object, []string{"PW", "NODE"})
			require.NoError(t, err)
			assert.Equal(t, map[string]string{"PW": variable, "NODE": ""}, got)
		}

		api.put("scaledjobs", "a", "worker", `spec: {}`)
		time.Sleep(refresh)
		assertRefused(t, a, "a", "env", "both called")
	})
}

func TestOnlyListedClusterAuthenticationsAreRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newFakeAPI(t)
		putPassword(api, "keda", "shared")
		putPassword(api, "a", "own")
		api.put("triggerauthentications", "a", "listed", passwordSpec)
		api.put("clustertriggerauthentications", "", "listed", passwordSpec)
		api.put("clustertriggerauthentications", "", "other", passwordSpec)
		api.put("clustertriggerauthentications", "", "link", `spec: {secretTargetRef: [{parameter: tlsClientKey, name: login, key: pw}]}`)
		a := NewAuthentications(api, Grants{Cluster: []string{"listed", "link"}, KEDANamespace: "keda"}, refresh, slog.New(slog.DiscardHandler))
		defer a.Close()

		got, err := a.Lookup(t.Context(), "a", "worker", "listed", true)
		require.NoError(t, err)
		assert.Equal(t, map[string]string{"password": "shared"}, got)
		for name, why := range map[string]string{"other": "that an admin has listed", "link": "no trigger may have"} {
			_, err = a.Lookup(t.Context(), "a", "worker", name, true)
			assert.ErrorContains(t, err, why)
		}
		assertRefused(t, a, "a", "listed", "--trigger-authentication")
		_, err = a.Variables(t.Context(), "a", "worker", []string{"PW"})
		assert.ErrorContains(t, err, "--trigger-authentication")
	})
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	references := func(n int) string {
		return "secretTargetRef: [" + strings.Repeat("{parameter: p, name: login, key: pw},", n) + "]"
	}
	for spec, why := range map[string]string{
		`podIdentity: {provider: aws}`:                   "podIdentity is not supported: have an admin",
		`env: [{parameter: password, name: PW}]`:         `there is no ScaledObject "worker"`,
		`hashiCorpVault: {address: x}, ` + references(1): "hashiCorpVault is not supported",
		`filePath: /etc/passwd`:                          "filePath is not supported",
		`secretTargetRef: text`:                          "malformed",
		references(maxParameters + 1):                    "the limit is 64",
		references(3):                                    "limit of 256 KiB",
	} {
		withLogin(t, func(t *testing.T, api *fakeAPI, a *Authentications) {
			putPassword(api, "a", strings.Repeat("x", 100<<10))
			api.put("triggerauthentications", "a", "broker", "spec: {"+spec+"}")
			assertRefused(t, a, "a", "broker", why)
		})
	}
}
