package connections

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/plugins"
)

// A running is a Store that follows its files on a fake clock.
type running struct {
	*Store
	config, password string
	logged           bytes.Buffer
}

func withRunning(t *testing.T, test func(*testing.T, *running)) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := &running{
			password: write(t, filepath.Join(dir, "password"), "first"),
			config:   write(t, filepath.Join(dir, "config.yaml"), withKeys("address: old", "password: {file: password}")),
		}
		var err error
		r.Store, err = Load(r.config, testScalers, func(map[string]plugins.Endpoint) {}, slog.New(slog.NewTextHandler(&r.logged, nil)))
		require.NoError(t, err)
		go r.Run(t.Context())
		polls(3)
		test(t, r)
	})
}

func polls(n time.Duration) {
	time.Sleep(n * pollInterval)
	synctest.Wait()
}

func TestChangesNeedNoRestart(t *testing.T) {
	withRunning(t, func(t *testing.T, r *running) {
		assert.Empty(t, r.logged.String())
		write(t, r.password, "second")
		polls(2)
		assert.Equal(t, map[string]string{"address": "old", "passwordFromEnv": "second"}, keysOf(t, r.Store))

		write(t, r.config, withKeys("address: new"))
		polls(2)
		assert.Equal(t, map[string]string{"address": "new"}, keysOf(t, r.Store))

		write(t, r.config, "connections: {}")
		polls(2)
		_, err := r.Lookup("a", "c", "queue")
		assert.Error(t, err)
		assert.True(t, r.Valid())
	})
}

func TestABadConfigIsReportedOnceAndTheOldOneStays(t *testing.T) {
	for why, spoil := range map[string]func(*testing.T, *running){
		"addrezs":       func(t *testing.T, r *running) { write(t, r.config, withKeys("addrezs: new")) },
		"file is empty": func(t *testing.T, r *running) { write(t, r.config, "") },
		"no such file":  func(t *testing.T, r *running) { require.NoError(t, os.Remove(r.password)) },
	} {
		withRunning(t, func(t *testing.T, r *running) {
			spoil(t, r)
			polls(20)
			assert.False(t, r.Valid())
			assert.Equal(t, map[string]string{"address": "old", "passwordFromEnv": "first"}, keysOf(t, r.Store))
			assert.Equal(t, 1, strings.Count(r.logged.String(), "level=ERROR"))
			assert.Contains(t, r.logged.String(), why)

			write(t, r.password, "rotated meanwhile")
			polls(2)
			assert.Equal(t, "rotated meanwhile", keysOf(t, r.Store)["passwordFromEnv"])

			write(t, r.config, withKeys("address: mended"))
			polls(2)
			assert.True(t, r.Valid())
			assert.Equal(t, "mended", keysOf(t, r.Store)["address"])
		})
	}
}

func TestAHalfWrittenFileIsNotTakenUp(t *testing.T) {
	withRunning(t, func(t *testing.T, r *running) {
		write(t, r.config, withKeys("address: ne"))
		polls(1)
		write(t, r.config, withKeys("address: new"))
		polls(1)
		assert.Equal(t, "old", keysOf(t, r.Store)["address"])
		polls(1)
		assert.Equal(t, "new", keysOf(t, r.Store)["address"])
	})
}
