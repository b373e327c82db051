package servicebus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
)

type client struct {
	admin *admin.Client
	http  *http.Client
	// tokens is nil with a connection string.
	tokens *bearer.Source
	// keyEntity is the queue or topic that the connection string was made for, if any.
	keyEntity string
	listings  *listings
}

func (c *client) Read(ctx context.Context, from scalers.Source) (scalers.Sample, error) {
	s := from.(*source)
	if err := s.hold.Err(); err != nil {
		return scalers.Sample{}, err
	}
	read := c.readEntity
	if s.pattern {
		read = c.readPattern
	}
	sample, err := read(ctx, s.selection)
	return sample, hold(&s.hold, err)
}

func (c *client) readEntity(ctx context.Context, s selection) (scalers.Sample, error) {
	path := s.name
	if s.topic != "" {
		path = s.topic + "/Subscriptions/" + s.name
	}
	entities, err := c.get(ctx, cmp.Or(s.topic, s.name), path)
	switch {
	case errors.Is(err, errMissing), err == nil && len(entities) != 1:
		return scalers.Sample{}, fmt.Errorf("%s %w", s, errMissing)
	case err != nil:
		return scalers.Sample{}, err
	}
	return combine(entities, s.operation)
}

func (c *client) readPattern(ctx context.Context, s selection) (scalers.Sample, error) {
	listed, age, err := c.listings.get(ctx, s.topic)
	if err != nil {
		return scalers.Sample{}, err
	}
	matches, err := s.match(listed)
	if err != nil {
		return scalers.Sample{}, err
	}
	sample, err := combine(matches, s.operation)
	sample.Delay = age
	return sample, err
}

func (c *client) Close() error {
	c.listings.close()
	c.http.CloseIdleConnections()
	return nil
}
