package rabbitmq

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// mostPeeks is the most queues of one source that are asked over AMQP.
	mostPeeks = 16
	// redial is the least time between two attempts to connect.
	redial = 5 * time.Second
)

// An amqpProbe is the AMQP connection that amqpHost adds to a management client. A
// quorum queue tells the management API its length only once in statsInterval,
// but answers at once over AMQP. Reads go on without the link while it is down.
type amqpProbe struct {
	life    context.Context
	address address
	tls     *tls.Config
	log     *slog.Logger

	link kit.Shared[*amqpLink]
}

// peek returns the ready messages of those quorum queues that read as empty.
func (s *amqpProbe) peek(ctx context.Context, readings []queueState) (ready map[string]float64, notes []string) {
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
		answers := make([]*kit.Request[declared], len(empty))
		for i, name := range empty {
			answers[i] = link.inspect(name)
		}
		for i, answer := range answers {
			q, failed := answer.WaitUpTo(ctx, 3*hedgeDelay/2)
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
func (s *amqpProbe) connected() (*amqpLink, error) {
	attempt := s.link.Renew(func(last *kit.Request[*amqpLink]) bool {
		return last.Age() < redial || last.Err == nil && !last.Value.conn.IsClosed() ||
			errors.Is(last.Err, scalers.ErrLogin) && last.Age() < kit.LongestPause
	}, s.dial)
	if !attempt.Finished() {
		return nil, errors.New("still connecting")
	}
	return attempt.Value, attempt.Err
}

// dial makes a link that lasts until it breaks or the client closes.
func (s *amqpProbe) dial() (*amqpLink, error) {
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
