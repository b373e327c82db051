package scalertest_test

import "testing"

func TestEachStyleOfClientPasses(t *testing.T) {
	for _, style := range []string{"plain", "batch", "push"} {
		t.Run(style, func(t *testing.T) {
			t.Parallel()
			conformance(t, style)
		})
	}
}
