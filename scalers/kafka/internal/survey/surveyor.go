// Package survey keeps the page-cache model up to date, from the brokers and from their agents.
package survey

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
)

// firstSurveyWait is how long after the first survey began a read still waits for
// it. No read ever waits for a later one.
const firstSurveyWait = time.Second

// A Surveyor splits a client's lag into cached reads and disk reads.
type Surveyor struct {
	// cluster has connections of its own, so that no read of lag queues behind a survey.
	cluster    *cluster.Cluster
	agents     *agentClients
	sizes      Sizes
	prometheus *http.Client
	// surveyed is closed when the first survey ends.
	surveyed chan struct{}

	mu    sync.Mutex
	model *pagecache.Model
	// troubles has, for each broker, why its last report was missing or less exact
	// than was asked for. trouble is the same for a whole survey.
	troubles     map[int32]error
	trouble      error
	surveying    bool
	began, dueAt time.Time
}

// New returns a Surveyor of the brokers.
func New(brokers *cluster.Cluster, sizes Sizes, agents Agents) *Surveyor {
	return &Surveyor{
		cluster:    brokers.Twin(),
		agents:     &agentClients{Agents: agents, byBroker: map[int32]*agentClient{}},
		sizes:      sizes,
		prometheus: scalers.NewHTTPClient(sizes.TLS),
		surveyed:   make(chan struct{}),
		model:      pagecache.New(time.Now(), float64(sizes.Fixed)),
		trouble:    errors.New("the brokers' caches are still being measured"),
	}
}

// Close ends the survey under way, and every connection.
func (s *Surveyor) Close() {
	s.cluster.Close()
	s.agents.keep(nil)
	s.prometheus.CloseIdleConnections()
}

// Await starts a survey if one is due, and waits briefly if that is the first.
func (s *Surveyor) Await(ctx context.Context) {
	wait := time.Until(s.surveyIfDue().Add(firstSurveyWait))
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	if wait > 0 {
		select {
		case <-s.surveyed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// Assess splits a group's lag, from the last survey.
func (s *Surveyor) Assess(group string, positions []pagecache.Position, margin time.Duration) pagecache.Assessment {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.model.Assess(time.Now(), group, positions, margin)
	trouble := s.trouble
	if err := s.troubles[a.Weakest]; err != nil {
		trouble = err
	}
	switch {
	case trouble != nil:
		a.Degraded = trouble.Error()
	case a.Origin == pagecache.Unknown:
		a.Degraded = fmt.Sprintf("the logs of broker %d have not been measured yet", a.Weakest)
	}
	return a
}

// surveyIfDue starts at most one survey at a time, and returns when the first began.
func (s *Surveyor) surveyIfDue() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.surveying || now.Before(s.dueAt) {
		return s.began
	}
	first := s.began.IsZero()
	if s.surveying = true; first {
		s.began = now
	}
	s.cluster.Background(func(ctx context.Context) {
		next := &survey{Surveyor: s, found: map[int32]error{}}
		err := scalers.Guard(func() error { return next.run(ctx) })
		wait := next.pause(err)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.trouble, s.troubles, s.surveying, s.dueAt = err, next.found, false, now.Add(wait)
		if first {
			close(s.surveyed)
		}
	})
	return s.began
}

// locked runs f on the model.
func (s *Surveyor) locked(f func(*pagecache.Model)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(s.model)
}
