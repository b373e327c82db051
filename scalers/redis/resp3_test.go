package redis

import (
	"bufio"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadRESP3(t *testing.T) {
	read := func(text string) (any, error) { return readRESP3(bufio.NewReader(strings.NewReader(text))) }
	for text, want := range map[string]any{
		":0\r\n":                 "0",
		"-NOPERM no\r\n":         errorReply("NOPERM no"),
		"%1\r\n+proto\r\n:3\r\n": []any{"proto", "3"},
		">2\r\n$10\r\ninvalidate\r\n*1\r\n$4\r\na\r\nb\r\n": pushMessage{"invalidate", []any{"a\r\nb"}},
		">2\r\n$10\r\ninvalidate\r\n_\r\n":                  pushMessage{"invalidate", nil},
	} {
		got, err := read(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{
		"", "\n", "HTTP/1.1 400\r\n", "$5\r\nab", "$99999999999\r\n", "*-2\r\n", strings.Repeat("*1\r\n", 100), "*1000000\r\n" + strings.Repeat("_\r\n", 1e6),
	} {
		_, err := read(text)
		assert.Error(t, err, "%.20q", text)
	}
}
