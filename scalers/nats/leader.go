package nats

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// settling is how long a new leader's count of zero is not believed. A server
	// answers as leader from the moment it wins, a little before it has counted.
	settling = time.Second
	// electionTimeout is the least time without a leader after which members elect another.
	electionTimeout = 4 * time.Second
)

var (
	errNoLeader  = errors.New("the consumer has no leader")
	errCutOff    = errors.New("the consumer's leader has lost touch with most of its replicas")
	errUnsettled = errors.New("the consumer's new leader has not counted its messages yet")
)

// leaderInfo asks until it has an answer from a leader that has counted its messages.
func (c *client) leaderInfo(ctx context.Context, s *source) (*consumerInfo, error) {
	mayBeClustered := s.domain != "" || c.link.conn.ConnectedClusterName() != ""
	var why error
	for before, unsettled := s.previous(), s.previous(); ; before = unsettled {
		for info, err := range c.link.consumerInfos(ctx, s) {
			refusal, refused := errors.AsType[*apiError](err)
			switch {
			case refused && refusal.Code == codeUnavailable:
				why = err
			case err != nil:
				return nil, err
			case before == nil && mayBeClustered && info.blank():
				// It is a placeholder if a leader answers too, and otherwise a new consumer on a single server.
				why, unsettled = errUnsettled, cmp.Or(unsettled, info)
			default:
				if why = doubt(before, info); why == nil {
					return info, nil
				} else if errors.Is(why, errUnsettled) {
					unsettled = info
				}
			}
		}
		if ctx.Err() != nil {
			return nil, why
		}
	}
}

// doubt says why info may be a partial count, or returns nil. Only a leader
// that has taken office counts pending messages; any other member says zero.
// before is the reply before this one, or nil.
func doubt(before, info *consumerInfo) error {
	cluster := info.Cluster
	switch {
	case info.placeholder(before):
		return errNoLeader
	case cluster == nil:
		return nil
	case cluster.Leader == "" || slices.ContainsFunc(cluster.Replicas, func(p peerInfo) bool { return p.Name == cluster.Leader }):
		return errNoLeader
	case cluster.cutOff():
		return errCutOff
	case *info.Pending > 0:
		return nil
	case !cluster.LeaderSince.IsZero() && info.Time.Sub(cluster.LeaderSince) < settling:
		return errUnsettled
	case before == nil:
		// Older servers do not say since when they lead.
		if cluster.LeaderSince.IsZero() && len(cluster.Replicas) > 0 {
			return errUnsettled
		}
		return nil
	case before.leader() != cluster.Leader, *before.Pending > 0 && before.Delivered == info.Delivered:
		// Either may be true, as after a purge. A second answer settles it.
		return errUnsettled
	}
	return nil
}

// placeholder reports whether info is the blank state, without a cluster, that an
// older server gives for a consumer that it has not loaded yet. A consumer that
// was made since before may have moved to a single server, and be truly blank.
func (info *consumerInfo) placeholder(before *consumerInfo) bool {
	return info.blank() && before != nil && before.Cluster != nil &&
		(!info.Created.After(before.Time) || !info.Created.After(before.Created))
}

func (info *consumerInfo) blank() bool {
	return info.Cluster == nil && *info.Pending == 0 && info.Delivered.Count == 0
}

// cutOff reports whether the others may have elected a new leader. The old one goes on
// answering with its last count for up to 20 s.
func (c *clusterInfo) cutOff() bool {
	members, inTouch := 1+len(c.Replicas), 1
	for _, peer := range c.Replicas {
		if peer.Silence < electionTimeout {
			inTouch++
		}
	}
	return inTouch <= members/2
}

func (info *consumerInfo) leader() string {
	if info.Cluster == nil {
		return ""
	}
	return info.Cluster.Leader
}

// precedes reports whether info is a reply that other overtook. Only one server's
// times can be compared, and a long step back is its clock being set.
func (info *consumerInfo) precedes(other *consumerInfo) bool {
	switch {
	case other == nil:
		return false
	case info.Time.IsZero():
		return info.asked.Before(other.asked)
	}
	return info.leader() == other.leader() && info.Time.Before(other.Time) && other.Time.Sub(info.Time) < 5*time.Second
}
