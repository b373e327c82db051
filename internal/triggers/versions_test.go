package triggers_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/internal/memq"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
)

func (f fixture) fromEnv(queue, password string) triggers.Ref {
	return f.ref("a", "", "queueFromEnv", queue, "password", "", "passwordFromEnv", password, "style", "push")
}

// pollFor polls the triggers as KEDA does, every 30 s.
func (f fixture) pollFor(d time.Duration, refs ...triggers.Ref) {
	for range d / (30 * time.Second) {
		for _, ref := range refs {
			f.value(ref)
			sleep(time.Millisecond)
		}
		sleep(30 * time.Second)
	}
}

func TestStreamsFollowARotatedVariable(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("first", 0)
		f.Set("second", 0)
		first, second := f.stream(f.fromEnv("first", memq.Password)), f.stream(f.fromEnv("second", memq.Password))
		f.pollFor(time.Minute, f.fromEnv("first", memq.Password), f.fromEnv("second", memq.Password))
		for round, password := range []string{"rotated", "rotated again", memq.Password} {
			f.SetPassword(password)
			f.pollFor(3*time.Minute, f.fromEnv("first", password), f.fromEnv("second", password))
			assert.Len(t, f.Statuses(), 2, "nothing tries the old password")

			f.Set("first", 1)
			assert.Equal(t, []int{round + 1, round}, []int{first(), second()})
			f.Set("second", 1)
			assert.Equal(t, round+1, second())
			f.Set("first", 0)
			f.Set("second", 0)
			sleep(5 * time.Second)
		}
	})
}

func TestAStreamReopenedWithOldValuesUsesTheNewOnes(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("q", 0)
		f.value(f.fromEnv("q", memq.Password))
		heard := f.stream(f.fromEnv("q", "the old one"))
		f.Set("q", 1)
		assert.Equal(t, 1, heard())
		assert.Equal(t, 1, f.Counts().Connects)
	})
}

func TestAStreamStaysWithItsOwnOfTwoTriggers(t *testing.T) {
	run(t, nil, func(t *testing.T, f fixture) {
		f.Set("pushed", 0)
		f.Set("polled", 0)
		heard := f.stream(f.fromEnv("pushed", memq.Password))
		f.pollFor(time.Minute, f.fromEnv("pushed", memq.Password), f.fromEnv("polled", memq.Password))
		f.Set("pushed", 1)
		assert.Equal(t, 1, heard())
	})
}
