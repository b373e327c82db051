package redis

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

var replies = map[string]bool{
	"+OK\r\n-ERR no\r\n:1\r\n$-1\r\n*-1\r\n*0\r\n$0\r\n\r\n": true,
	"*2\r\n*1\r\n$14\r\n$99999999999\r\n\r\n:1\r\n":          true,
	strings.Repeat("*1\r\n*1\r\n:1\r\n", 50):                 true,
	"$67108865\r\n":                                          false,
	"$9223372036854775807\r\n":                               false,
	"*9223372036854775807\r\n":                               false,
	"*2000000\r\n*2000000\r\n":                               false,
	"*-2\r\n":                                                false,
	"%99999999999\r\n":                                       false,
	"+a\n$1\r\n":                                             false,
	strings.Repeat("*1\r\n", 20):                             false,
	"+" + strings.Repeat("x", maxLine):                       false,
}

func TestReplyGuard(t *testing.T) {
	for text, good := range replies {
		assert.Equal(t, good, new(replyGuard).follow([]byte(text)) == nil, "%.60q", text)
	}
}

// Read a byte at a time, a stream must get the verdict that it gets whole.
func FuzzReplyGuard(f *testing.F) {
	for text := range replies {
		f.Add([]byte(text[:min(len(text), 100)]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var trickle replyGuard
		var err error
		for i := 0; i < len(data) && err == nil; i++ {
			err = trickle.follow(data[i : i+1])
		}
		require.Equal(t, new(replyGuard).follow(data), err)
	})
}

func TestAnOversizedReplyIsAnError(t *testing.T) {
	f := startFake(t)
	f.answer("LLEN", verbatim("*99999999999\r\n"))
	_, err := f.probe(t, "redis", keys{"listName": "jobs"}).Read()
	assert.ErrorContains(t, err, "past the limit")
}

func TestAnOversizedReplyFailsOnlyItsSource(t *testing.T) {
	const oversized = 3
	f := startFake(t)
	f.answer(fmt.Sprint("XINFO GROUPS ", oversized), verbatim("*1\r\n$99999999\r\n"))
	sources := make([]scalers.Source, 9)
	for i := range sources {
		f.set(fmt.Sprint(i), fakeStream{length: i})
		sources[i] = &stream{name: fmt.Sprint(i), group: "workers"}
	}
	clientOf(t, f.probe(t, "redis-streams", workers)).ReadBatch(t.Context(), sources, func(i int, s scalers.Sample, err error) {
		if i == oversized {
			assert.ErrorContains(t, err, "past the limit")
		} else if assert.NoError(t, err, i) {
			assert.EqualValues(t, i, s.Waiting)
		}
	})
}

func TestRepliesShareTheServersBudget(t *testing.T) {
	f := startFake(t)
	f.set("jobs", fakeList(1))
	f.answer("LLEN large", strings.Repeat("x", 20<<20))
	var others [2]scalers.Reply
	for i := range others {
		require.NoError(t, others[i].Grow(scalers.MaxReplyBytes>>i))
		defer others[i].Release()
	}
	p := f.probe(t, "redis", keys{"listName": "jobs"})
	backlogs, errs := readBatch(t, p, &list{name: "large"}, p.Parsed.Source)
	require.ErrorContains(t, errs[0], "beside the others")
	require.NoError(t, errs[1])
	assert.EqualValues(t, 1, backlogs[1])

	others[0].Release()
	for range 5 {
		_, errs = readBatch(t, p, &list{name: "large"})
		require.ErrorIs(t, errs[0], errShape, "each reply is read, and gives its share back")
	}
}

func TestAnOversizedArrayIsRefusedAtItsHeader(t *testing.T) {
	assert.ErrorIs(t, new(replyGuard).follow([]byte("*1000000000\r\n")), errTooLarge)
}
