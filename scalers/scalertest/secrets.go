package scalertest

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// misplaced is a password that is no host name, so that no resolver is asked about it.
const misplaced = "Tr0ub4dor!Horse"

// misplacedSecret puts a password from the environment in each key in turn, bare and
// inside addresses, and looks for it in all that the server would show.
func (h Harness) misplacedSecret(t *testing.T) {
	address := closedPort(t)
	values := []string{
		misplaced,
		"user:" + misplaced + "@" + address,
		"https://user:" + misplaced + "@" + address + "/",
		address + "," + misplaced + ":1",
		misplaced + strings.Repeat("!x", 100),
	}
	s := h.serve(t, time.Minute)
	// The broker's own answers may quote a name, and the parser's may quote any key.
	good := h.NewQueue(t).Keys
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	var calls sync.WaitGroup
	for _, key := range h.Scaler.Keys() {
		for _, value := range values {
			keys := maps.Clone(good)
			if key.Connection {
				keys = h.At(address) // wrong logins must not lock the harness's account
			}
			for _, name := range append([]string{key.Name}, key.Aliases...) {
				delete(keys, name)
			}
			calls.Go(func() {
				_, err := s.Measure(ctx, s.ref(keys, key.Name+scalers.FromEnv, value))
				assertHidden(t, fmt.Sprint(err))
			})
		}
	}
	calls.Wait()
	for _, status := range s.Statuses() {
		assertHidden(t, explain.Describe(status).String())
	}
	assertHidden(t, s.log.String())
}

func assertHidden(t *testing.T, text string) {
	t.Helper()
	for line := range strings.Lines(strings.ToLower(text)) {
		assert.NotContains(t, line, "tr0ub4dor")
	}
}
