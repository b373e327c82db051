package watch

import (
	"cmp"
	"fmt"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/redact"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Target is what to read, through which client, and how often.
type Target struct {
	// Client is equal for targets that share a client.
	Client ID
	// id is equal for targets on one client that share a sample.
	id ID
	timing
	// AnswerAge, above 0, is how soon after a read its sample stops answering this
	// trigger's calls, which then wait for another. It changes no schedule.
	AnswerAge time.Duration

	scalerType string
	connection scalers.Connection
	source     scalers.Source
	name       string
	redactor   redact.Redactor
}

type timing struct {
	maxAge, timeout, idlePoll time.Duration
	onDemand                  bool
	// mayRest says that nobody has chosen maxAge.
	mayRest bool
}

// NewTarget identifies a parsed trigger. It must come before any read of its source.
func NewTarget(scalerType string, parsed scalers.Parsed) (*Target, error) {
	t := &Target{
		scalerType: scalerType,
		connection: parsed.Connection,
		source:     parsed.Source,
		redactor:   redact.New(parsed.Secrets),
		timing: timing{
			maxAge:   cmp.Or(parsed.MaxAge, scalers.DefaultMaxAge),
			timeout:  cmp.Or(parsed.Timeout, scalers.DefaultTimeout),
			idlePoll: cmp.Or(parsed.IdlePoll, scalers.DefaultIdlePoll),
			onDemand: parsed.OnDemand,
			mayRest:  parsed.MaxAge == 0,
		},
	}
	err := scalers.Guard(func() error {
		t.name = t.redactor.Text(t.source.String())
		return nil
	})
	if err != nil {
		return nil, err
	}
	if t.Client, err = identify(t.connection); err != nil {
		return nil, fmt.Errorf("the scaler's Connection %w", err)
	}
	if t.id, err = identify([]any{scalerType, t.source, t.timing}); err != nil {
		return nil, fmt.Errorf("the scaler's Source %w", err)
	}
	return t, nil
}

// String names the backlog.
func (t *Target) String() string { return t.name }

// Redactor hides the trigger's secrets.
func (t *Target) Redactor() redact.Redactor { return t.redactor }

// SameSource reports whether both name one backlog, whatever their connections.
func (t *Target) SameSource(other *Target) bool { return t.id == other.id }

// Inherit takes over the Source of an earlier target, with its state, if both also have
// the same connection. Under another, that state could be of another broker.
func (t *Target) Inherit(earlier *Target) {
	if t.Client == earlier.Client && t.SameSource(earlier) {
		t.source = earlier.source
	}
}

// MaxAge is how long a sample serves as an answer.
func (t *Target) MaxAge() time.Duration { return t.maxAge }
