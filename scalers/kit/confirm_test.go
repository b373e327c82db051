package kit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAConfirmingWaitEndsInTimeAndIsNeverZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for silence, want := range map[time.Duration]time.Duration{
			0:               3 * time.Second,
			2 * time.Second: 2200 * time.Millisecond,
			ConfirmEvery:    100 * time.Millisecond,
			time.Hour:       100 * time.Millisecond,
		} {
			assert.Equal(t, want, ConfirmingWait(time.Now().Add(-silence), 3*time.Second), "after %v", silence)
		}
	})
}
