package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const (
	// searchEvery is the time between two searches for the management API. The broker
	// logs each login that it refuses, so searchRefused is longer.
	searchEvery   = 30 * time.Second
	searchRefused = 5 * time.Minute
	// A quorum queue mostly finds a new leader within quickElection. A busy broker takes election, and at worst slowElection.
	quickElection, election, slowElection = time.Second, 5 * time.Second, 10 * time.Second
)

var errManagementOff = errors.New("managementHost turns it off")

// An amqpClient reads ready messages over AMQP, and adds what the management API tells
// where there is one: unacknowledged messages, and the queue's type and health.
type amqpClient struct {
	route route
	log   *slog.Logger
	link  *amqpLink
	// describer is nil before RabbitMQ 4.
	describer *describer
	// life ends at Close, and with it the requests under way.
	life context.Context
	end  context.CancelFunc

	api kit.Shared[*client]
}

func connectAMQP(ctx context.Context, r route, log *slog.Logger) (scalers.Client, error) {
	began := time.Now()
	link, err := dialAMQP(ctx, r.address, r.tls)
	if err != nil {
		return nil, err
	}
	c := &amqpClient{route: r, log: log, link: link}
	c.life, c.end = context.WithCancel(context.Background())
	if describes(link) {
		c.describer = &describer{life: c.life, address: r.address, tls: r.tls}
	}
	// The search takes about as many round trips as the login did, unless its packets are dropped.
	_, _ = c.search().WaitUpTo(ctx, hedgeDelay+time.Since(began)) // reads report the outcome
	return c, nil
}

func (c *amqpClient) Close() error {
	c.end()
	return c.link.Close()
}

// search returns the current search for the management API, and starts one that is due.
func (c *amqpClient) search() *kit.Request[*client] {
	return c.api.Renew(func(last *kit.Request[*client]) bool {
		switch {
		case last.Err == nil:
			return last.Value.life.Err() == nil || last.Age() < searchEvery
		case errors.Is(last.Err, scalers.ErrLogin):
			return last.Age() < searchRefused
		}
		return last.Age() < searchEvery
	}, func() (*client, error) {
		if c.route.readyOnly {
			return nil, errManagementOff
		}
		api, err := findManagement(c.life, c.route)
		if err != nil {
			return nil, err
		}
		c.log.Info("reading unacknowledged messages from the management API", "address", api.base.Host)
		return newClient(c.life, api), nil
	})
}

// management returns the management API's client, or why there is none. It does not wait.
func (c *amqpClient) management() (*client, error) {
	switch search := c.search(); {
	case !search.Finished():
		return nil, errors.New("it has not answered")
	case search.Err == nil && search.Value.life.Err() != nil:
		return nil, errors.New("it has begun to refuse requests")
	default:
		return search.Value, search.Err
	}
}

func (c *amqpClient) Read(ctx context.Context, s scalers.Source) (scalers.Sample, error) {
	return scalers.ReadOne(ctx, c, s)
}

func (c *amqpClient) ReadBatch(ctx context.Context, sources []scalers.Source, deliver func(int, scalers.Sample, error)) {
	api, noAPI := c.management()
	var b *batch
	if noAPI == nil {
		// The statistics are needed only for policies, and AMQP shows an idle queue's first message.
		p := pace{stats: settingsReuse / 2}
		if !slices.ContainsFunc(sources, func(s scalers.Source) bool { return !s.(*source).shown.wasIdle() }) {
			p.counts = statsReuse
		}
		b = api.start(sources, p)
	}
	readEach(sources, deliver, func(s *source) (scalers.Sample, error) {
		began, answer := time.Now(), c.link.inspect(s.name)
		sample, err := c.complete(ctx, s, answer, b, noAPI)
		sample.HeadStart = max(sample.HeadStart, began.Sub(answer.Began))
		return sample, err
	})
}

// complete adds the batch's figures to an answer over AMQP, unless noAPI says why there is no batch.
func (c *amqpClient) complete(ctx context.Context, s *source, answer *kit.Request[declared], b *batch, noAPI error) (scalers.Sample, error) {
	q, err := answer.Wait(ctx)
	if err != nil {
		s.description.Forget() // the queue may come back as another kind
		return scalers.Sample{}, err
	}
	if noAPI != nil {
		return c.readyOnly(ctx, s, q, noAPI, false)
	}
	hurry, cancel := context.WithDeadline(ctx, answer.Began.Add(2*hedgeDelay))
	defer cancel()
	r, err := b.one(hurry, s)
	if _, throttled := errors.AsType[*scalers.ThrottledError](err); throttled || errors.Is(err, scalers.ErrLogin) {
		b.end()
	}
	if _, unfit := errors.AsType[unfitError](err); unfit && (q.blank() || errors.Is(err, errStream)) {
		return scalers.Sample{}, err
	} else if err != nil {
		// A queue that was just declared is not in a listing that is reused.
		return c.readyOnly(ctx, s, q, err, !errors.Is(err, errNotFound))
	}
	// The older figure may count as ready what a worker has taken since, or the other way round.
	r.ready, r.unacked = q.ready, max(r.ready+r.unacked-q.ready, 0)
	r.consumers = &q.consumers
	s.shown.record(r)
	return count(s, []queueState{r}), nil
}

// readyOnly gives a sample without the management API's figures, which cause says are
// missing. expected says that the API was found, and should have had them.
func (c *amqpClient) readyOnly(ctx context.Context, s *source, q declared, cause error, expected bool) (scalers.Sample, error) {
	why := strings.ReplaceAll(cause.Error(), "\n", "; ") // as text, since a login refused there is not the connection's
	if s.shown.contradicts(q, expected) {
		return scalers.Sample{}, fmt.Errorf("queue %q may hold unacknowledged messages, and the management API does not tell: %s", s.name, why)
	}
	r, answered := queueState{queue: &queue{Name: s.name}}, time.Now()
	notes := []string{fmt.Sprintf("Unacknowledged messages are not counted, as AMQP does not tell them and the management API is not read: %s. "+
		"managementHost takes its URL, and the login needs the management tag.", why)}
	if described := c.describe(ctx, s); described != nil {
		r.queue = described
	} else {
		notes = append(notes, "Without it, a stream or a queue that the broker deletes when unused reads like any other.")
	}
	if err := r.check(); err != nil {
		return scalers.Sample{}, fmt.Errorf("queue %q %w", s.name, err)
	}
	doubt := map[string]time.Duration{quorumType: slowElection, "": election}[r.Type]
	// With nothing to compare, an error would meet every idle trigger, so the read outwaits an election.
	if doubt > 0 && q.blank() && !s.shown.canJudgeBlank() {
		kit.Sleep(ctx, min(quickElection, s.timeout/2)-time.Since(answered))
		var err error
		if q, err = c.link.inspect(s.name).Wait(ctx); err != nil {
			return scalers.Sample{}, err
		}
	}
	if s.shown.emptiedWithin(doubt, q) {
		return scalers.Sample{}, fmt.Errorf("queue %q has lost all its messages and has no consumer, as a quorum queue reads while it elects a leader", s.name)
	}
	r.ready, r.consumers = q.ready, &q.consumers
	sample := count(s, []queueState{r})
	sample.InFlight, sample.Notes = scalers.Optional[float64]{}, append(sample.Notes, notes...)
	return sample, nil
}

// describe returns how a source's queue was declared, or nil if that is not known.
func (c *amqpClient) describe(ctx context.Context, s *source) *queue {
	if c.describer == nil {
		return nil
	}
	asked := s.description.Renew(func(last *kit.Request[*queue]) bool {
		return last.Age() < searchEvery || last.Err == nil && last.Age() < describeEvery
	}, func() (*queue, error) { return c.describer.describe(s.name) })
	limit := hedgeDelay
	if asked.Previous != nil || asked.PreviousErr != nil {
		limit = 0
	}
	if q, err := asked.WaitUpTo(ctx, limit); err == nil {
		return q
	}
	return asked.Previous
}
