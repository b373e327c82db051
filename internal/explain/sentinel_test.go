package explain_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/explain/v1"
)

func TestAnObjectWithNoSentinelIsFlagged(t *testing.T) {
	const (
		ours     = `{type: external, metadata: {scalerAddress: "us:9090", scalerType: memq}}`
		sentinel = `{type: metrics-api, metadata: {url: "http://us:9190/up", valueLocation: value}}`
	)
	failing := func(context.Context, triggers.Ref) (*pb.Explanation, error) { return nil, errors.New("down") }
	for object, want := range map[string]string{
		`ScaledObject, spec: {fallback: {replicas: 2}, triggers: [` + ours + `]}`:                   "has fallback and no sentinel",
		`ScaledObject, spec: {triggers: [{type: memory}, ` + ours + `]}`:                            "has a memory trigger and no sentinel",
		`ScaledObject, spec: {fallback: {replicas: 2}, triggers: [` + ours + `, ` + sentinel + `]}`: "",
		`ScaledObject, spec: {fallback: null, triggers: [` + ours + `]}`:                            "",
		`ScaledJob, spec: {triggers: [{type: cpu}, ` + ours + `]}`:                                  "",
	} {
		read, err := manifest.Read([]byte("{kind: " + object + "}"))
		require.NoError(t, err)
		explanations, skipped, err := explain.Objects(t.Context(), read, "default", failing)
		require.NoError(t, err)
		assert.NotContains(t, strings.Join(skipped, "\n"), "metrics-api")
		for _, write := range []func(io.Writer, []*pb.Explanation) error{explain.WriteText, explain.WriteJSON} {
			var out strings.Builder
			require.NoError(t, write(&out, explanations))
			assert.Contains(t, out.String(), want, object)
			assert.Equal(t, want != "", strings.Contains(out.String(), "sentinel"), object)
		}
	}
}
