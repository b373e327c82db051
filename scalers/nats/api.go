package nats

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go"
)

// An apiError is JetStream's refusal of a request.
type apiError struct {
	Code        int    `json:"err_code"`
	Description string `json:"description"`
}

// codeUnavailable is the error of a cluster or consumer that has no leader.
const codeUnavailable = 10008

func (e *apiError) Error() string {
	return fmt.Sprintf("%.200s (JetStream error %d)", e.Description, e.Code)
}

// consumerInfo is the part of a CONSUMER.INFO reply that we use. The library's
// type cannot tell a missing count from zero.
type consumerInfo struct {
	Error   *apiError `json:"error"`
	Stream  string    `json:"stream_name"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Time    time.Time `json:"ts"`
	Config  struct {
		AckPolicy         string        `json:"ack_policy"`
		MaxAckPending     int           `json:"max_ack_pending"`
		FilterSubject     string        `json:"filter_subject"`
		FilterSubjects    []string      `json:"filter_subjects"`
		DeliverSubject    string        `json:"deliver_subject"`
		DeliverGroup      string        `json:"deliver_group"`
		PriorityPolicy    string        `json:"priority_policy"`
		InactiveThreshold time.Duration `json:"inactive_threshold"`
	} `json:"config"`
	Delivered struct {
		// Count counts redeliveries too. Position is a place in the stream.
		Count    int64 `json:"consumer_seq"`
		Position int64 `json:"stream_seq"`
	} `json:"delivered"`
	Pending        *int64        `json:"num_pending"`
	AckPending     *int64        `json:"num_ack_pending"`
	Redelivered    int64         `json:"num_redelivered"`
	Paused         bool          `json:"paused"`
	PauseRemaining time.Duration `json:"pause_remaining"`
	Cluster        *clusterInfo  `json:"cluster"`

	// asked is when we sent the request. NATS 2.9 gives no Time.
	asked time.Time
}

type clusterInfo struct {
	Leader      string    `json:"leader"`
	LeaderSince time.Time `json:"leader_since"`
	// Replicas lists the members other than the one that answered.
	Replicas []peerInfo `json:"replicas"`
}

type peerInfo struct {
	Name string `json:"name"`
	// Silence is the time since the member was last heard from.
	Silence time.Duration `json:"active"`
}

// streamConfig is the part of a stream's settings that says how messages reach it.
type streamConfig struct {
	Subjects  []string   `json:"subjects"`
	Mirror    *struct{}  `json:"mirror"`
	Sources   []struct{} `json:"sources"`
	Transform *struct{}  `json:"subject_transform"`
	Schedules bool       `json:"allow_msg_schedules"`
}

// consumerInfos asks about a consumer once, and yields each server's answer.
func (l *link) consumerInfos(ctx context.Context, s *source) iter.Seq2[*consumerInfo, error] {
	return func(yield func(*consumerInfo, error) bool) {
		asked := time.Now()
		for a := range l.ask(ctx, s.api("CONSUMER.INFO."+s.stream+"."+s.consumer)) {
			if !yield(s.decodeInfo(a, asked)) {
				return
			}
		}
	}
}

func (s *source) decodeInfo(a answer, asked time.Time) (*consumerInfo, error) {
	info := &consumerInfo{asked: asked}
	err := a.decode(info)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, fmt.Errorf("JetStream is not enabled there, or the domain is wrong: %w", err)
	case err != nil:
		return nil, err
	case info.Error != nil:
		return nil, info.Error
	case info.Stream != s.stream || info.Name != s.consumer || info.Pending == nil || info.AckPending == nil || *info.Pending < 0 || *info.AckPending < 0:
		return nil, errors.New("the reply does not hold the consumer's counts")
	}
	return info, nil
}

func (l *link) streamConfig(ctx context.Context, s *source) (streamConfig, error) {
	var info struct {
		Error  *apiError    `json:"error"`
		Config streamConfig `json:"config"`
	}
	if err := l.request(ctx, s.api("STREAM.INFO."+s.stream), &info); err != nil {
		return streamConfig{}, err
	}
	if info.Error != nil {
		return streamConfig{}, info.Error
	}
	return info.Config, nil
}
