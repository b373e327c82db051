package kit

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func TestFirst(t *testing.T) {
	try := func(ctx context.Context, address string) (string, error) {
		switch address {
		case "dead":
			return "", errors.New("down")
		case "strict":
			return "", scalers.ErrLogin
		case "silent":
			<-ctx.Done()
			return "", ctx.Err()
		case "slow":
			time.Sleep(time.Second)
		}
		return address, nil
	}
	for _, c := range []struct {
		addresses           []string
		want, err, discards string
		after               time.Duration
	}{
		{addresses: []string{"good", "other"}, want: "good"},
		{addresses: []string{"dead", "good"}, want: "good"},
		{addresses: []string{"silent", "good"}, want: "good", after: HedgeDelay},
		{addresses: []string{"slow", "good"}, want: "good", after: HedgeDelay, discards: "slow"},
		{addresses: []string{"slow", "dead"}, want: "slow", after: time.Second},
		{addresses: []string{"strict", "good"}, err: "strict: login refused"},
		{addresses: []string{"dead", "dead"}, err: "dead: down\ndead: down"},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, discarded := time.Now(), make(chan string, 1)
			got, err := FirstAddress(t.Context(), c.addresses, try, func(late string) { discarded <- late })
			assert.Equal(t, c.want, got)
			assert.Equal(t, c.after, time.Since(start))
			if c.err != "" {
				assert.EqualError(t, err, c.err)
			}
			time.Sleep(time.Minute)
			synctest.Wait()
			close(discarded)
			assert.Equal(t, c.discards, <-discarded)
		})
	}
}
