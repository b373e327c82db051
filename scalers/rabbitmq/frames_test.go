package rabbitmq

import (
	"bufio"
	"encoding/binary"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func long(text string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(text)))) + text
}

func frame(kind byte, payload string) string {
	return string([]byte{kind, 0, 0}) + long(payload) + "\xce"
}

// start is a connection.start with the given server properties.
func start(properties string) string {
	return frame(methodFrame, "\x00\x0a\x00\x0a\x00\x09"+long(properties)+long("PLAIN")+long("en_US"))
}

func throughCheck(sent string) (string, error) {
	got, err := io.ReadAll(&checkedConn{from: bufio.NewReaderSize(strings.NewReader(sent), largestFrame)})
	return string(got), err
}

func TestOnlyFramesWhoseLengthsAddUpReachTheLibrary(t *testing.T) {
	good := start("\x01aF"+long("\x01bt\x01")+"\x01cA"+long("S"+long("text")+"V")) + frame(heartbeatFrame, "")
	got, err := throughCheck(good)
	require.NoError(t, err)
	assert.Equal(t, good, got)

	const huge = "\x7f\xff\xff\xf0"
	for what, sent := range map[string]string{
		"a huge frame":            "\x01\x00\x00" + huge,
		"a message":               frame(3, "body"),
		"a huge table":            frame(methodFrame, "\x00\x0a\x00\x0a\x00\x09"+huge),
		"a huge string":           start("\x01aS" + huge),
		"a huge string, nested":   start("\x01aA" + long("F"+long("\x01bx"+huge))),
		"a string past its frame": frame(methodFrame, "\x00\x0a\x00\x29\xff"),
	} {
		got, err := throughCheck(good + sent)
		require.ErrorIs(t, err, errNotAMQP, what)
		assert.Equal(t, good, got, what)
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(start("\x01aF" + long("\x01bt\x01")))
	f.Fuzz(func(t *testing.T, sent string) {
		got, _ := throughCheck(sent)
		assert.True(t, strings.HasPrefix(sent, got))
	})
}
