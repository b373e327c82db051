package scalers

import (
	"log/slog"

	"github.com/backlog-scaler/backlog-scaler/internal/redact"
)

// Hidden stands in for a secret in any text.
const Hidden = redact.Hidden

// A Secret is a key's value that must not be shown. It prints as Hidden, and the
// server removes it from a plugin's errors. Decoding keeps its spaces and drops
// only a trailing line break.
type Secret string

// Reveal returns the value, for handing to the broker.
func (s Secret) Reveal() string { return string(s) }

// String hides the value.
func (Secret) String() string { return Hidden }

// GoString hides the value.
func (Secret) GoString() string { return Hidden }

// LogValue hides the value.
func (Secret) LogValue() slog.Value { return slog.StringValue(Hidden) }

// MarshalText hides the value.
func (Secret) MarshalText() ([]byte, error) { return []byte(Hidden), nil }
