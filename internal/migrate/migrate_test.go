package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/prometheus"
	"github.com/backlog-scaler/backlog-scaler/scalers/redis"
)

var update = flag.Bool("update", false, "rewrite the expected files in testdata")

// These keys stand in for two scalers. The command's tests use the real ones.
type testConnection struct {
	Address  string         `key:"address,required"`
	Password scalers.Secret `key:"password"`
	Identity bool           `key:"serverIdentity,admin"`
	Keytab   struct{}       `key:"keytab" refuse:"mount it"`
	scalers.TLS
}

func (c testConnection) Validate() error {
	_, err := c.Config(false)
	return err
}

func (testConnection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	return nil, errors.ErrUnsupported
}

type testConfig struct {
	List        string  `key:"listName,required"`
	Length      float64 `key:"listLength" default:"5" above:"0"`
	Database    int     `key:"databaseIndex"`
	IgnoreNulls bool    `key:"ignoreNullValues" default:"false"`
}

func (c testConfig) String() string { return c.List }

func (c testConfig) Trigger(testConnection) (scalers.Trigger, error) {
	if c.Database != 0 {
		return scalers.Trigger{}, scalers.KeyErrorf("databaseIndex", "a cluster has only database 0")
	}
	return scalers.Trigger{Source: c, Metrics: []scalers.Metric{{Name: "list", Target: c.Length}}}, nil
}

var (
	mutualTLS = Options{
		Scalers: []scalers.Scaler{
			scalers.New[testConnection, testConfig]("redis").WithMigration(redis.Scalers()[0].Migration()),
			scalers.New[testConnection, testConfig]("prometheus").WithMigration(prometheus.Scalers()[0].Migration()),
		},
		ScalerAddress: "backlog-scaler.keda:9090", ClusterAuthentication: "backlog-scaler",
	}
	plaintext = Options{Scalers: mutualTLS.Scalers, ScalerAddress: "127.0.0.1:9090"}
	samples   = []string{"block.yaml", "list.yaml", "object.json", "guarded.yaml", "guarded.json"}
)

func migrate(text string, options Options) Result { return Files([][]byte{[]byte(text)}, options)[0] }

func read(t testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(text)
}

func TestOnlyTheTriggersChange(t *testing.T) {
	for _, name := range samples {
		for folder, options := range map[string]Options{"mutual-tls": mutualTLS, "plaintext": plaintext} {
			t.Run(folder+"/"+name, func(t *testing.T) {
				got := migrate(read(t, name), options)
				if *update {
					require.NoError(t, os.WriteFile(filepath.Join("testdata", folder, name), got.Text, 0o600))
				}
				want := read(t, filepath.Join(folder, name))
				assert.Equal(t, want, string(got.Text))
				assert.Equal(t, strings.HasSuffix(name, ".json"), json.Valid(got.Text))
				assert.Equal(t, want, string(migrate(want, options).Text), "a second run")

				windows := func(text string) string {
					return "\ufeff" + strings.TrimSpace(strings.ReplaceAll(text, "\n", "\r\n"))
				}
				assert.Equal(t, windows(want), string(migrate(windows(read(t, name)), options).Text))
			})
		}
	}
}

func TestFindingsSayWhereAndWhat(t *testing.T) {
	assert.Equal(t, []Finding{
		{Line: 28, Subject: "ScaledObject billing, trigger 0 (redis)", ScalerType: "redis", Outcome: Converted, Details: []string{
			"renamed unsafeSsl to tlsSkipVerify, since KEDA reads unsafeSsl for its own link to the server",
			"renamed enableTLS to tls, since KEDA reads enableTLS for its own link to the server",
		}},
		{Line: 39, Subject: "ScaledObject billing, trigger 1 (cron)", Trigger: 1, ScalerType: "cron", Outcome: NoScaler, Details: []string{"the server has no scaler of this type"}},
		{Line: 48, Subject: "ScaledJob reports, trigger 0 (prometheus)", ScalerType: "prometheus", Outcome: Converted, Details: []string{
			"removed unsafeSsl, which was off",
			"removed metricName, which KEDA ignores",
			"added ignoreNullValues, to keep the built-in's default of true; the server's is false",
		}},
	}, migrate(read(t, "block.yaml"), mutualTLS).Findings)
}

func scaledObjectWith(triggers string) string {
	return "apiVersion: keda.sh/v1alpha1\nkind: ScaledObject\nmetadata: {name: o, namespace: a}\nspec:\n  triggers:\n  - " + triggers + "\n"
}

func redisWith(keys string) string {
	return scaledObjectWith("{type: redis, metadata: {address: x, listName: l, " + keys + "}}")
}

func authenticationWith(namespace, spec string) string {
	return "---\napiVersion: keda.sh/v1alpha1\nkind: TriggerAuthentication\nmetadata: {name: login, namespace: " + namespace + "}\nspec: {" + spec + "}\n"
}

func giving(parameter string) string {
	return authenticationWith("a", "secretTargetRef: [{parameter: "+parameter+", name: s, key: k}]")
}

var withLogin = scaledObjectWith("{type: redis, authenticationRef: {name: login}, metadata: {address: x, listName: l}}")

var unconvertible = map[string]string{
	redisWith(`listLenght: "9"`):                      `ignores the key "listLenght", and the server would refuse it; did you mean "listLength"?`,
	redisWith(`listLength: "0"`):                      "listLength: is 0, but must be above 0",
	redisWith(`keytab: x`):                            "keytab is not supported: mount it",
	redisWith(`serverIdentity: "true"`):               "have an admin make a named connection",
	redisWith(`unsafeSsl: maybe`):                     "must be true or false",
	redisWith(`enableTLS: "true", tls: enable`):       "both enableTLS and tls",
	redisWith(`scalerType: x`):                        `ignores the key "scalerType"`,
	redisWith(`listName: again`):                      "each key once",
	redisWith(`passwordFromEnv: P, databaseIndex: 3`): "only database 0",
	redisWith(`password: "{{ .Values.p }}"`):          "it is a template",
	redisWith(`password: {{ .Values.p }}`):            "it is a template",
	redisWith(`enableTLS: &on "true"`):                "anchor",
	redisWith(`<<: {password: x}`):                    "anchor",
	redisWith(`metricName: !!str x`):                  "cannot be edited safely",

	scaledObjectWith("type: redis\n    {{- include \"keys\" . }}"):                            "it is a template",
	scaledObjectWith("{type: redis, metricType: Value, metadata: {address: x, listName: l}}"): "only for AverageValue",
	redisWith("") + "  scalingStrategy: {strategy: {{ .Values.s }} }":                         "it is a template",
	strings.Replace(redisWith(""), "ScaledObject", "scaledobject", 1):                         `did you mean "ScaledObject"?`,
	scaledObjectWith("{type: redis}"):                                                         "not a valid trigger",
	scaledObjectWith("&t {type: redis, metadata: {address: x, listName: l}}\n  - *t"):         "anchor",
	scaledObjectWith("{type: redis, metadata: &m {address: x, listName: l}}"):                 "anchor",
	strings.Replace(redisWith(""), "spec:", "spec: &s", 1):                                    "anchor",
	strings.Replace(withLogin, ", listName: l", "", 1):                                        "listName: required",
	strings.Replace(withLogin, "address: x", "databaseIndex: 3", 1):                           "only database 0",
	strings.Replace(withLogin, "address: x, ", "", 1) + giving("password"):                    "address: required",
	withLogin + authenticationWith(`""`, "hashiCorpVault: {address: x}"):                      "hashiCorpVault",
	withLogin + authenticationWith("a", "podIdentity: {provider: AWS}"):                       `provider "AWS", which is none of aws,`,
	withLogin + giving("keytab"):                                                              "keytab is not supported",
}

func TestWhatWouldNotWorkIsLeftAloneAndExplained(t *testing.T) {
	for text, why := range unconvertible {
		got := migrate(text, mutualTLS)
		assert.Equal(t, text, string(got.Text))
		require.NotEmpty(t, got.Findings, text)
		for _, finding := range got.Findings {
			assert.Equal(t, LeftAlone, finding.Outcome, text)
			assert.Contains(t, strings.Join(finding.Details, "\n"), why, text)
		}
	}
}

func TestValuesThatCannotBeSeenDoNotStopIt(t *testing.T) {
	for text, want := range map[string]string{
		scaledObjectWith("{type: redis, metadata: {addressFromEnv: A, listName: l, listLengthFromEnv: N}}"): "addressFromEnv: A",
		strings.Replace(withLogin, "address: x, ", "", 1):                                                   "triggerAuthentication: login",
		strings.Replace(withLogin, "address: x, ", "", 1) + giving("address"):                               "triggerAuthentication: login",
		strings.Replace(withLogin, "address: x", `unsafeSsl: "true"`, 1):                                    `login, tlsSkipVerify: "true"`,
		withLogin + authenticationWith("other", "podIdentity: {provider: aws}"):                             "triggerAuthentication: login",
		strings.Replace(withLogin, "name: login", "name: login, kind: ClusterTriggerAuthentication", 1):     "clusterTriggerAuthentication: login",
		withLogin + authenticationWith("a", "env: [{parameter: password, name: PW}]"):                       "triggerAuthentication: login",
		withLogin + giving("address"):                              "address: x",
		withLogin + giving("ca"):                                   "tls: disable",
		redisWith(`unsafeSsl: "true"`):                             "tls: disable",
		strings.Replace(withLogin, "name: login", `name: "no"`, 1): `triggerAuthentication: "no"`,
	} {
		got := migrate(text, mutualTLS)
		assert.Equal(t, Converted, got.Findings[0].Outcome, "%s%v", text, got.Findings)
		assert.Contains(t, string(got.Text), want)
	}
}

func TestAnAuthenticationInAnotherFileCounts(t *testing.T) {
	results := Files([][]byte{[]byte(withLogin), []byte(giving("keytab"))}, mutualTLS)
	assert.Equal(t, LeftAlone, results[0].Findings[0].Outcome)
	assert.Contains(t, migrate(withLogin, mutualTLS).Findings[0].Details[0], "is not in the input")
}

func TestABrokenDocumentDoesNotHoldUpTheOthers(t *testing.T) {
	const broken = "---\nkind: ScaledObject\nspec: a: b\n"
	good := redisWith("")
	got := migrate(good+broken+"---\n"+good, mutualTLS)
	converted := string(migrate(good, mutualTLS).Text)
	assert.Equal(t, converted+broken+"---\n"+converted, string(got.Text))
	require.Len(t, got.Findings, 3)
	assert.Equal(t, Finding{Line: 9, Subject: "document", Outcome: Unreadable, Details: []string{"it is not valid YAML: mapping values are not allowed in this context"}}, got.Findings[1])
	assert.Contains(t, migrate(good+"---\nkind: ScaledJob\nspec:\n\ta: b", mutualTLS).Findings[1].Details[0], "line 10 is indented with a tab")
}

func FuzzFiles(f *testing.F) {
	for _, name := range samples {
		f.Add(read(f, name), true)
		f.Add(read(f, name), false)
	}
	for text := range unconvertible {
		f.Add(text, true)
	}
	f.Fuzz(func(t *testing.T, text string, tls bool) {
		options := plaintext
		if tls {
			options = mutualTLS
		}
		first := migrate(text, options)
		edited := func(f Finding) bool { return f.Outcome == Converted || f.Outcome == Updated }
		require.Equal(t, slices.ContainsFunc(first.Findings, edited), string(first.Text) != text)

		second := migrate(string(first.Text), options)
		require.Equal(t, string(first.Text), string(second.Text))
		require.Len(t, second.Findings, len(slices.DeleteFunc(first.Findings, edited)))
	})
}
