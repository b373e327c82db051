package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/cli"
	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
	"github.com/backlog-scaler/backlog-scaler/server"
)

func runExplain(t *testing.T, input string, flags ...string) (string, error) {
	var out strings.Builder
	err := program().Run(t.Context(), append([]string{"explain", "-f", "-"}, flags...), cli.Console{In: strings.NewReader(input), Out: &out, Err: t.Output()})
	return out.String(), err
}

func scaledObject(t *testing.T, metadata map[string]string) string {
	keys, err := json.Marshal(metadata)
	require.NoError(t, err)
	return fmt.Sprintf("kind: ScaledObject\nmetadata: {name: worker}\nspec:\n  triggers:\n  - type: external\n    metadata: %s\n", keys)
}

func TestExplainAsksAServerOverMutualTLS(t *testing.T) {
	dir, ca := t.TempDir(), testcert.NewCA(t)
	config := server.DefaultConfig()
	config.Listen, config.AdminListen = "127.0.0.1:0", "127.0.0.1:0"
	config.TLSCert, config.TLSKey = ca.Issue(t, "server").Write(t, dir, "server")
	config.TLSClientCA, _ = ca.Write(t, dir, "ca")
	s, err := server.New(config, slog.New(slog.DiscardHandler), memq.Scaler())
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, s.Serve(ctx)) })
	defer serving.Wait()
	defer stop()

	broker := memq.New(t)
	broker.Set("q", 31)
	input := scaledObject(t, broker.Keys("q"))
	flags := []string{"--json", "--server", s.Addr(), "--tls-ca", config.TLSClientCA}
	out, err := runExplain(t, input, flags...)
	require.EqualError(t, err, "1 of 1 triggers failed")
	assert.Contains(t, out, `"error"`)

	cert, key := ca.Issue(t, "admin").Write(t, dir, "admin")
	out, err = runExplain(t, input, append(flags, "--tls-cert", cert, "--tls-key", key)...)
	require.NoError(t, err)
	assert.Contains(t, out, `"replicas": 4`)
}

func TestExplainNamesWhatIsWrongWithItsInput(t *testing.T) {
	for input, want := range map[string]string{
		"":                 "no ScaledObject",
		"kind: Deployment": "no ScaledObject",
		"a: 1\n\tb: 2":     "line 2",
		"kind: ScaledObject\nspec: {triggers: [{type: kafka}]}":                                 "migrate",
		"kind: ScaledObject\nspec: {triggers: [{type: external, metadata: {a: x, a: y}}]}":      `"a" already defined`,
		scaledObject(t, map[string]string{"scalerType": "kafak"}):                               `did you mean "kafka"?`,
		scaledObject(t, map[string]string{"scalerType": "kafka", "connectionRef": "main"}):      "--server",
		scaledObject(t, map[string]string{"scalerType": "nats-jetstream", "lagTreshold": "50"}): `did you mean "lagThreshold"?`,
	} {
		out, err := runExplain(t, input)
		require.Error(t, err, input)
		assert.Contains(t, out+err.Error(), want)
	}
}
