package nats

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIntersectAgreesWithTheServer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(choices ...string) string {
		var tokens []string
		for range 1 + random.IntN(3) {
			if tokens = append(tokens, choices[random.IntN(len(choices))]); tokens[len(tokens)-1] == ">" {
				break
			}
		}
		return strings.Join(tokens, ".")
	}
	for range 20_000 {
		a, b, subject := draw("x", "y", "*", ">"), draw("x", "y", "*", ">"), draw("x", "y")
		both, ok := intersect(a, b)
		require.Equal(t, server.SubjectsCollide(subject, a) && server.SubjectsCollide(subject, b),
			ok && server.SubjectsCollide(subject, both), "%s and %s gave %s, for %s", a, b, both, subject)
	}
}

func TestNudgeSubjects(t *testing.T) {
	own := []string{"a.*", "b.>"}
	for name, c := range map[string]struct {
		stream  streamConfig
		filters []string
		want    []string
	}{
		"no filter":           {streamConfig{Subjects: own}, nil, own},
		"filters":             {streamConfig{Subjects: own}, []string{"*.x", "c.y"}, []string{"a.x", "b.x"}},
		"filter misses":       {streamConfig{Subjects: own}, []string{"c"}, nil},
		"rewritten":           {streamConfig{Subjects: own, Transform: &struct{}{}}, nil, own},
		"rewritten, filtered": {streamConfig{Subjects: own, Transform: &struct{}{}}, []string{"a.x"}, nil},
		"sourced":             {streamConfig{Subjects: own, Sources: make([]struct{}, 1)}, nil, nil},
		"too many":            {streamConfig{Subjects: strings.Split("abcdefghijklmnopqrstuvwxyz0123456789", "")}, nil, nil},
	} {
		var consumer consumerInfo
		consumer.Config.FilterSubjects = c.filters
		got, err := nudgeSubjects(c.stream, &consumer)
		assert.Equal(t, c.want, got, name)
		assert.Equal(t, c.want == nil, err != nil, name)
	}
}
