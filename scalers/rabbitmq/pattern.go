package rabbitmq

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"sync/atomic"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// onlyInPCRE are the complaints that Go has about lookaround, back-references and
// possessive repeats, which the broker's own engine takes.
var onlyInPCRE = []syntax.ErrorCode{
	syntax.ErrInvalidPerlOp, syntax.ErrInvalidNamedCapture, syntax.ErrInvalidEscape, syntax.ErrInvalidRepeatOp,
}

// A pattern picks queues as the broker does: anywhere in the name, and in any case.
type pattern struct {
	text string
	// local is nil if only the broker can match the pattern, pageSize names at a time.
	local    *regexp.Regexp
	pageSize int
	last     atomic.Pointer[matches]
}

// matches is the result for the listings that have these names.
type matches struct {
	names   [2]uint64
	matched []string
}

func newPattern(text string, pageSize int) (*pattern, error) {
	local, err := regexp.Compile("(?i)" + text)
	if err == nil {
		return &pattern{text: text, local: local}, nil
	}
	failed, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return nil, scalers.KeyErrorf("queueName", "%w", err).Also("useRegex")
	}
	if !slices.Contains(onlyInPCRE, failed.Code) {
		return nil, scalers.KeyErrorf("queueName", "is not a regular expression: %v", failed.Code).Also("useRegex")
	}
	return &pattern{text: text, pageSize: min(pageSize, largestPage)}, nil
}

// match returns the names in either listing that match, sorted. It works them out
// again, with askBroker if it must, only when a queue has come or gone.
func (p *pattern) match(l, other *listing, askBroker func() (*listing, error)) ([]string, error) {
	names := [2]uint64{l.names, other.names}
	if last := p.last.Load(); last != nil && last.names == names {
		return last.matched, nil
	}
	var test func(string) bool
	if p.local != nil {
		test = p.local.MatchString
	} else {
		found, err := askBroker()
		if err != nil {
			return nil, err
		}
		test = func(name string) bool { return found.queue(name) != nil }
	}
	var matched []string
	for name := range l.queues {
		if test(name) {
			matched = append(matched, name)
		}
	}
	for name := range other.queues {
		if l.queue(name) == nil && test(name) {
			matched = append(matched, name)
		}
	}
	if len(matched) > scalers.MaxMatches {
		return nil, fmt.Errorf("the pattern matches %d queues, over the limit of %d", len(matched), scalers.MaxMatches)
	}
	slices.Sort(matched)
	p.last.Store(&matches{names, matched})
	return matched, nil
}
