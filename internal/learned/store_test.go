package learned

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
)

var (
	billing = KeyOf("shop", "billing", "kafka", "group billing on orders")
	quiet   = slog.New(slog.DiscardHandler)
)

func measured(rate float64) estimate.State {
	return estimate.State{Rate: rate, Spread: 0.02, Measured: true, Startup: 30, Template: "a", At: time.Now().UTC().Truncate(time.Second)}
}

// start runs a store until the returned function is called or the test ends.
func start(t *testing.T, medium Medium) (*Store, func()) {
	ctx, cancel := context.WithCancel(t.Context())
	s := New(ctx, medium, quiet)
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	t.Cleanup(running.Wait)
	return s, func() {
		cancel()
		running.Wait()
	}
}

func fileOf(dir string, key Key) string {
	return filepath.Join(dir, fmt.Sprintf("learned-%d.json", key.shard))
}

func TestEveryVersionOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		learnedAt := time.Date(2027, 1, 2, 9, 30, 0, 0, time.UTC)
		time.Sleep(time.Until(learnedAt.Add(time.Hour)))
		for v := 1; v <= version; v++ {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/version-", v))))
			s := New(t.Context(), Dir(dir), quiet)
			assert.Equal(t, estimate.State{Rate: 9.87, Tried: 10.2, Spread: 0.021, Measured: true, Startup: 31.5, Template: "5f3a9c0d1e2b4a67", At: learnedAt}, s.Get(billing))
			assert.False(t, s.Failing())
		}
	})
}

func TestStateOutlastsACrashAndAShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := Dir(filepath.Join(t.TempDir(), "not", "there"))
		s, stop := start(t, dir)
		s.Put(billing, measured(10))
		time.Sleep(2 * soonest)
		assert.InDelta(t, 10, New(t.Context(), dir, quiet).Get(billing).Rate, 0)

		s.Put(billing, measured(20))
		stop()
		assert.Equal(t, measured(20), New(t.Context(), dir, quiet).Get(billing))
		text, err := os.ReadFile(fileOf(string(dir), billing))
		require.NoError(t, err)
		assert.NotRegexp(t, "shop|billing|orders", string(text))
	})
}

func TestAStandbyTakesOverAndItsGuessReplacesNoMeasurement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := Dir(t.TempDir())
		active, _ := start(t, dir)
		standby, _ := start(t, dir)
		active.Put(billing, measured(10))
		time.Sleep(2 * soonest)

		guess := estimate.State{Rate: 3, Template: "a", At: time.Now()}
		standby.Expect(billing)
		standby.Put(billing, guess)
		time.Sleep(2 * soonest)
		assert.InDelta(t, 10, standby.Get(billing).Rate, 0)

		guess.Template = "b"
		standby.Put(billing, guess)
		time.Sleep(rereadEvery + soonest)
		assert.Equal(t, "b", active.Get(billing).Template)
	})
}

func TestBadStateCostsOnlyTheLearning(t *testing.T) {
	record := func(fields string) string {
		return fmt.Sprintf(`{"version": 1, "triggers": {%q: {"usedAt": "2000-01-01T00:00:00Z", %s}}}`, billing.hash, fields)
	}
	for _, text := range []string{"", "\x00\x00", `{"version": 1, "trig`, "null", "[]", record(`"rate": -1`), record(`"rate": "fast"`), record(`"rate": 1, "measured": true`)} {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(fileOf(dir, billing), []byte(text), 0o600))
			s, stop := start(t, Dir(dir))
			assert.Zero(t, s.Get(billing).Rate, text)
			s.Put(billing, measured(10))
			stop()
			assert.False(t, s.Failing(), text)
			assert.InDelta(t, 10, New(t.Context(), Dir(dir), quiet).Get(billing).Rate, 0, text)
		})
	}
}

func TestStateThatCannotBeStoredIsKeptInMemory(t *testing.T) {
	const later = `{"version": 2, "triggers": []}`
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(fileOf(dir, billing), []byte(later), 0o600))
	for _, medium := range []Dir{Dir(dir), Dir(fileOf(dir, billing))} {
		s, stop := start(t, medium)
		s.Put(billing, measured(10))
		stop()
		assert.True(t, s.Failing())
		assert.InDelta(t, 10, s.Get(billing).Rate, 0)
	}
	text, err := os.ReadFile(fileOf(dir, billing))
	require.NoError(t, err)
	assert.JSONEq(t, later, string(text), "a later release's state is left for it")
}

// counted is a Medium that notes what is written.
type counted struct {
	mu             sync.Mutex
	shards         [Shards][]byte
	bytes, largest int
}

func (c *counted) Update(_ context.Context, shard int, change func([]byte) []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if data := change(c.shards[shard]); data != nil {
		c.shards[shard], c.bytes, c.largest = data, c.bytes+len(data), max(c.largest, len(data))
	}
	return nil
}

func TestTwoServersKeepTenThousandTriggers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const triggers, minutes = 10_000, 4
		medium := &counted{}
		first, stopFirst := start(t, medium)
		second, stopSecond := start(t, medium)
		key := func(i int) Key { return KeyOf("shop", strconv.Itoa(i), "kafka", "orders") }
		for minute := range minutes {
			for i := range triggers {
				[]*Store{first, second}[i%2].Put(key(i), measured(float64(10+minute)))
			}
			time.Sleep(time.Minute)
		}
		stopFirst()
		stopSecond()
		assert.Less(t, medium.bytes/(60*minutes), 70_000, "bytes a second")
		assert.Less(t, medium.largest*mostRecords/(triggers/Shards), 1<<20, "a full shard fits a ConfigMap")

		restarted := New(t.Context(), medium, quiet)
		for i := range triggers {
			require.InDelta(t, 10+minutes-1, restarted.Get(key(i)).Rate, 0, i)
		}
		time.Sleep(keepFor)
		assert.Zero(t, New(t.Context(), medium, quiet).Get(key(0)).Rate, "unused for long")
	})
}
