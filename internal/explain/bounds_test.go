package explain

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/explain/v1"
)

func TestBoundSaysWhatElseDecidesTheCount(t *testing.T) {
	for _, c := range []struct {
		annotation, spec, reason string
		replicas                 int32
	}{
		{`paused-replicas: "2"`, "", "paused at 2", 2},
		{`paused: "true"`, "", "leaves the count as it is", 7},
		{`paused: "false"`, "maxReplicaCount: 5", "maxReplicaCount makes that 5", 5},
		{`paused-scale-in: "true"`, "", "Scaling in is paused", 7},
		{`other: ""`, "advanced: {scalingModifiers: {formula: a + b}}", "formula and its target decide", 7},
	} {
		objects, err := manifest.Read([]byte("apiVersion: keda.sh/v1alpha1\nkind: ScaledObject\nmetadata: {name: o, annotations: {autoscaling.keda.sh/" +
			c.annotation + "}}\nspec:\n  triggers: [{type: cpu}]\n  " + c.spec))
		require.NoError(t, err)
		e := &pb.Explanation{Active: new(true), Replicas: new(int32(7))}
		Bound(e, objects[0])
		assert.Equal(t, c.replicas, e.GetReplicas(), c.reason)
		assert.Len(t, e.Reasons, 1, c.reason)
		assert.Contains(t, strings.Join(e.Reasons, " "), c.reason)
	}
}
