package rabbitmq

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// mostPeeks is the most queues of one source that are asked over AMQP.
	mostPeeks = 16
	// redial is the least time between two attempts to connect, and loginRedial
	// the time after a refused login.
	redial      = 5 * time.Second
	loginRedial = time.Minute
)

// A sideLink is the AMQP connection that amqpHost adds to a management client. A
// quorum queue tells the management API its length only once in statsInterval,
// but answers at once over AMQP. Reads go on without the link while it is down.
type sideLink struct {
	life    context.Context
	address address
	tls     *tls.Config
	log     *slog.Logger

	link feed[*amqpLink]
}

// peek returns the ready messages of those quorum queues that read as empty.
func (s *sideLink) peek(ctx context.Context, readings []reading) (ready map[string]float64, notes []string) {
	var empty []string
	for _, r := range readings {
		if r.Type == quorumType && r.ready+r.unacked == 0 {
			empty = append(empty, r.Name)
		}
	}
	if len(empty) == 0 || len(empty) > mostPeeks {
		return nil, nil
	}
	ready = map[string]float64{}
	link, err := s.connected()
	if err == nil {
		answers := make([]*fetch[declared], len(empty))
		for i, name := range empty {
			answers[i] = link.inspect(name)
		}
		for i, answer := range answers {
			q, failed := answer.waitUpTo(ctx, 3*patience/2)
			if ready[empty[i]] = q.ready; failed != nil {
				err = failed
			}
		}
	}
	if err != nil {
		notes = []string{fmt.Sprintf("A first message may take %v to show, as amqpHost gave no answer: %v.", statsInterval, err)}
	}
	return ready, notes
}

// connected returns the link, or starts to make one. It does not wait.
func (s *sideLink) connected() (*amqpLink, error) {
	attempt := s.link.renew(func(last *fetch[*amqpLink]) bool {
		return last.age() < redial || last.err == nil && !last.value.conn.IsClosed() ||
			errors.Is(last.err, scalers.ErrLogin) && last.age() < loginRedial
	}, s.dial)
	if !attempt.finished() {
		return nil, errors.New("still connecting")
	}
	return attempt.value, attempt.err
}

// dial makes a link that lasts until it breaks or the client closes.
func (s *sideLink) dial() (*amqpLink, error) {
	ctx, cancel := context.WithTimeout(s.life, scalers.LoginTimeout)
	defer cancel()
	link, err := dialAMQP(ctx, s.address, s.tls)
	if err != nil {
		s.log.Warn("cannot connect to amqpHost", "error", err)
		return nil, err
	}
	go func() {
		select {
		case <-link.closed:
		case <-s.life.Done():
		}
		_ = link.Close() // nobody is left to tell
	}()
	return link, nil
}
