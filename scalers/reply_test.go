package scalers

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLargeRepliesShareABudgetAndLeaveRoomForSmallOnes(t *testing.T) {
	replies := make([]Reply, 100)
	held := 0
	for i := range replies {
		defer replies[i].Release()
		for replies[i].Grow(1<<20) == nil {
			held++
		}
	}
	assert.LessOrEqual(t, held<<20, replyBudget)
	assert.ErrorContains(t, replies[0].Grow(1), "over the limit of 64 MiB")
	assert.ErrorContains(t, replies[1].Grow(1<<20), "share a limit of 128 MiB")
	assert.Error(t, replies[99].Grow(-1))
	assert.NoError(t, replies[99].Grow(64<<10))

	for i := range replies {
		replies[i].Release()
	}
	assert.NoError(t, replies[1].Grow(MaxReplyBytes))
}

func TestDecodingStopsAtTheLimitOfItems(t *testing.T) {
	for _, item := range []string{"{}", "0", `"a"`, `{"a":[]}`} {
		body := strings.NewReader("[" + strings.Repeat(item+",", 20*MaxReplyItems) + item + "]")
		assert.ErrorContains(t, DecodeJSON(body, new([]any)), "limit of 100000 items")
		assert.Greater(t, body.Len(), int(body.Size()/2), "the rest is left unread")
	}

	// Commas in objects and strings are no items, wherever a read ends.
	var items []map[string]string
	item := `{"a":"[,,\",,\\","b":"]"}`
	body := "[" + strings.Repeat(item+",", MaxReplyItems-1) + item + "]"
	require.NoError(t, DecodeJSON(io.MultiReader(iotest.OneByteReader(strings.NewReader(body[:999])), strings.NewReader(body[999:])), &items))
	assert.Len(t, items, MaxReplyItems)
	assert.Zero(t, budgetUsed.Load())
}
