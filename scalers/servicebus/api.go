package servicebus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	// maxReply is twice a page of 100 entities that each have all 12 access rules.
	maxReply = 2 << 20
	// Limits on one listing, above any namespace's quota.
	mostListed = 20_000
	mostPages  = 250
	// pageTimeout keeps a link gone silent from holding a listing for long.
	pageTimeout = scalers.LoginTimeout
	// stepBack is how far a listing goes back when deletions have moved entities onto earlier pages.
	stepBack = 50
)

var errIntercepted = errors.New("the reply was taken from the SDK")

// intercept hands each reply to the request's context in place of the SDK, which decodes
// without a limit, gives either the status or the counts, and makes a missing count 0.
type intercept struct{}

func (intercept) Do(request *policy.Request) (*http.Response, error) {
	reply, err := request.Next()
	if err != nil {
		return nil, err
	}
	*request.Raw().Context().Value(intercept{}).(**http.Response) = reply
	return nil, errIntercepted
}

// get returns the entities at path, which belongs to the queue or topic called owner.
func (c *client) get(ctx context.Context, owner, path string) ([]entity, error) {
	if c.tokens != nil {
		// The SDK asks for its token without a deadline, so have one ready.
		if _, err := c.tokens.Token(ctx); err != nil {
			return nil, err
		}
	}
	var reply *http.Response
	// GetQueue signs and sends a request for any path.
	if _, err := c.admin.GetQueue(context.WithValue(ctx, intercept{}, &reply), path, nil); reply == nil {
		return nil, err
	}
	body, err := runtime.Payload(reply)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		return nil, replyError(reply, body, c.keyEntity == "" || strings.EqualFold(c.keyEntity, owner))
	}
	return parseEntities(body)
}

// list reads all queues, or all of a topic's subscriptions. Pages go by position, so a
// deletion between two of them would hide an entity. Each therefore starts with the last of
// the one before. Pages can come back short, so only one with nothing after that ends it.
func (c *client) list(ctx context.Context, topic string) ([]entity, error) {
	byName := map[string]entity{}
	for skip, overlap, requests := 0, 0, 0; len(byName) <= mostListed && requests < mostPages; requests++ {
		page, err := c.page(ctx, topic, skip)
		if err != nil {
			return nil, err
		}
		if skip > 0 && overlap > 0 && !startsWithin(page, byName) {
			skip = max(0, skip-stepBack)
			continue
		}
		for _, e := range page {
			byName[e.name] = e
		}
		if len(page) <= overlap {
			return slices.SortedFunc(maps.Values(byName), func(a, b entity) int { return strings.Compare(a.name, b.name) }), nil
		}
		overlap = min(1, len(page)-1)
		skip += len(page) - overlap
	}
	return nil, fmt.Errorf("the listing is over the limit of %d entities or %d pages", mostListed, mostPages)
}

func startsWithin(page []entity, seen map[string]entity) bool {
	if len(page) == 0 {
		return false
	}
	_, ok := seen[page[0].name]
	return ok
}

func (c *client) page(ctx context.Context, topic string, skip int) ([]entity, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	path, owner := "$Resources/Queues", "the namespace"
	if topic != "" {
		path, owner = topic+"/Subscriptions", "topic "+topic
	}
	page, err := c.get(ctx, topic, fmt.Sprintf("%s?$skip=%d&$top=100", path, skip))
	if errors.Is(err, errMissing) {
		return nil, fmt.Errorf("%s %w", owner, errMissing)
	}
	return page, err
}
