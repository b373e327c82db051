package nats

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// firstResend is how long a request waits, beyond the link's round trip, before it is sent
	// again. While a cluster elects a leader, requests are dropped without a word.
	firstResend = 500 * time.Millisecond
	// retryPause is how long other servers may add their answers to the first.
	retryPause = 250 * time.Millisecond
	// mostAnswers is the most replicas that a consumer can have.
	mostAnswers = 5
	// maxReply is far above a consumer's or stream's description.
	maxReply = 4 << 20
)

// An answer is one server's reply to a request, or the reason why there is none.
type answer struct {
	data []byte
	err  error
}

func answerIn(m *nats.Msg) answer {
	switch {
	case len(m.Data) == 0 && m.Header.Get("Status") == "503":
		return answer{err: nats.ErrNoResponders}
	case len(m.Data) > maxReply:
		return answer{err: fmt.Errorf("the reply is over the limit of %d MiB", maxReply>>20)}
	}
	return answer{data: m.Data}
}

func (a answer) decode(reply any) error {
	if a.err != nil {
		return a.err
	}
	if err := scalers.DecodeJSON(bytes.NewReader(a.data), reply); err != nil {
		return fmt.Errorf("malformed reply: %w", err)
	}
	return nil
}

// request sends an empty request and decodes the first JSON reply.
func (l *link) request(ctx context.Context, subject string, reply any) (err error) {
	for first := range l.ask(ctx, subject) {
		err = first.decode(reply)
		break
	}
	return err
}

// ask sends an empty request, and yields its first answer. If the caller goes on, it
// yields the others that come within retryPause: the quickest server may be the wrong one.
func (l *link) ask(ctx context.Context, subject string) iter.Seq[answer] {
	return func(yield func(answer) bool) {
		inbox := l.inbox + strconv.FormatUint(l.serial.Add(1), 36)
		answered := make(chan answer, mostAnswers)
		defer l.replies.listen(inbox, answered)()
		next := l.firstAnswer(ctx, subject, inbox, answered)
		for end := time.After(retryPause); yield(next); {
			select {
			case next = <-answered:
			case <-end:
				return
			case <-ctx.Done():
				return
			}
		}
	}
}

func (l *link) firstAnswer(ctx context.Context, subject, inbox string, answered <-chan answer) answer {
	denied, grant := make(chan error, 1), l.grantFor(subject)
	defer l.denials.listen(toPublish(grant), denied)()
	for wait := firstResend + l.roundTrip; ; wait *= 2 {
		// A closed connection is reported through life, with its cause.
		if err := l.conn.PublishRequest(subject, inbox, nil); err != nil && !errors.Is(err, nats.ErrConnectionClosed) {
			return answer{err: fmt.Errorf("%w: %w", scalers.ErrDisconnected, err)}
		}
		select {
		case first := <-answered:
			return first
		case err := <-denied:
			if grant != subject {
				err = fmt.Errorf("%w; in the server's own domain, the login needs that permission, which has no domain in it", err)
			}
			return answer{err: err}
		case <-l.life.Done():
			return answer{err: context.Cause(l.life)}
		case <-ctx.Done():
			return answer{err: fmt.Errorf("no answer on %s: %w", subject, context.Cause(ctx))}
		case <-time.After(wait):
		}
	}
}

// grantFor returns the subject whose permission a request needs. A server drops its own
// JetStream domain from a subject before it checks.
func (l *link) grantFor(subject string) string {
	if rest, own := strings.CutPrefix(subject, apiPrefix(l.conn.ConnectedDomain())); own {
		return apiPrefix("") + rest
	}
	return subject
}
