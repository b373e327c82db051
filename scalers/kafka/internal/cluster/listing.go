package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Listing is the topics that the login may describe, less Kafka's own. It is replaced when they change.
type Listing struct {
	// Names is sorted.
	Names []string
}

type listingEntry struct {
	listing           *Listing
	loaded, used, due time.Time
}

// CachedListing returns nil if the topics must be listed. One that is in use is kept up in the background.
func (c *Cluster) CachedListing(now time.Time) *Listing {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.listed.loaded) > topicLife {
		return nil
	}
	c.listed.used = now
	return c.listed.listing
}

// List asks for every topic, and keeps their names.
func (c *Cluster) List(ctx context.Context) (*Listing, error) {
	now := time.Now()
	reply, err := c.metadata(ctx, nil, false)
	if err != nil {
		return nil, err
	}
	var names []string
	wait := refreshBase
	for _, t := range reply.Topics {
		if wait += time.Duration(len(t.Partitions)) * refreshPerPartition; !t.IsInternal && TopicName.MatchString(*t.Topic) {
			names = append(names, *t.Topic)
		}
	}
	slices.Sort(names)

	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.listed.listing; old == nil || !slices.Equal(old.Names, names) {
		c.listed.listing = &Listing{names}
	}
	c.listed.loaded, c.listed.due = now, now.Add(min(wait, refreshMax))
	return c.listed.listing, nil
}

func (c *Cluster) relistIfDue(now time.Time) {
	c.mu.Lock()
	due := now.After(c.listed.due) && c.listed.used.After(c.listed.loaded)
	if due {
		c.listed.due = now.Add(refreshBase)
	}
	c.mu.Unlock()
	if due {
		c.refresh(func(ctx context.Context) error {
			_, err := c.List(ctx)
			return err
		})
	}
}

// refresh loads metadata in the background. After a failure the old serves until it is topicLife old.
func (c *Cluster) refresh(load func(context.Context) error) {
	c.Background(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, scalers.DefaultTimeout)
		defer cancel()
		if err := load(ctx); err != nil {
			c.Log.Debug("refreshing topics failed", "error", err)
		}
	})
}
