package redact_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/internal/redact"
)

func TestAValueIsHiddenHoweverAMessageCutsIt(t *testing.T) {
	long := strings.Repeat("Zx9", 40)
	for _, c := range []struct{ value, message, want string }{
		{"user:Hunter2@kafka-1:9092,other:9092", `address user:Hunter2@kafka-1:9092: too many colons`, `address [hidden]: too many colons`},
		{"user:Hunter2@kafka-1:9092", `lookup hunter2: no such host on port 9092`, `lookup [hidden]: no such host on port 9092`},
		{"https://me:pass/word@host", `invalid port ":pass" in an https URL`, `invalid port ":[hidden]" in an https URL`},
		{"host=db password=Hunter2", `password Hunter2 is refused`, `password [hidden] is refused`},
		{"me:YWJjZGVm=@host", `bad YWJjZGVm`, `bad [hidden]`},
		{long, fmt.Sprintf("%.64q is no topic", long), `"[hidden]" is no topic`},
		{"abc", "abc is too short to tell from chance", "abc is too short to tell from chance"},
		{"pässWort\n", "İ pässwort.", "İ [hidden]."},
	} {
		assert.Equal(t, c.want, redact.New(redact.Pieces(c.value)).Text(c.message))
	}
}

func TestALogHoldsNoSecret(t *testing.T) {
	var out strings.Builder
	log := redact.New([]string{"hunter2"}).Logger(slog.New(slog.NewJSONHandler(&out, nil)))
	log.With("broker", "hunter2:1").WithGroup("g").Info("dialling hunter2", "error", errors.New("no hunter2"), "tries", 3, slog.Group("in", "a", "hunter2"))
	assert.NotContains(t, out.String(), "hunter2")
	assert.Contains(t, out.String(), `"error":"no [hidden]","tries":3`)
}
