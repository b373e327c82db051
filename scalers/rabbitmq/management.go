package rabbitmq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
)

const (
	// largestPage is the most queues that the broker puts on a page.
	largestPage = 500
	// mostQueues is the most that a virtual host may hold and still be listed.
	mostQueues = scalers.MaxReplyItems
	// wholeVhost, in place of a queue's name, asks for all of them.
	wholeVhost = ""
)

var (
	errNotFound   = errors.New("was not found")
	errPastEnd    = errors.New("the page is past the end of the listing")
	errNotRabbit  = errors.New("the reply is not from RabbitMQ's management API; check host")
	errManyQueues = fmt.Errorf("the virtual host has more than the limit of %d queues", mostQueues)
	errUnread     = errors.New("the reply was refused or cut short")
	errStatsOff   = errors.New("the broker's message statistics are turned off")
)

// management makes requests to the management API for one virtual host.
type management struct {
	address
	http *http.Client
	// tokens is nil for a login by password.
	tokens *bearer.Source
}

// counts asks the queues themselves for their lengths. That passes by the
// statistics database, so it is cheaper, fresher, and works with statistics off.
// It is not paged, as the broker would ask every queue again for each page.
func (m *management) counts(ctx context.Context, timeout time.Duration, name string) (*listing, error) {
	params := url.Values{"disable_stats": {"true"}, "enable_queue_totals": {"true"}, "columns": {countColumns}}
	if name != wholeVhost {
		return m.one(ctx, timeout, name, params, false)
	}
	at := time.Now()
	var queues []queue
	if err := m.get(ctx, timeout, m.queuesPath(), params, &queues); err != nil {
		return nil, err
	} else if !plausible(queues) {
		return nil, errNotRabbit
	}
	l := newListing(at, queues)
	l.whole = true
	return l, nil
}

// plausible reports whether a reply held a list of queues, each of a size to keep.
func plausible(queues []queue) bool {
	return queues != nil && !slices.ContainsFunc(queues, func(q queue) bool { return !q.plausible() })
}

// statistics reads the statistics database, which has the counters and rates.
func (m *management) statistics(ctx context.Context, timeout time.Duration, name string) (*listing, error) {
	params := url.Values{"columns": {statsColumns}}
	if name != wholeVhost {
		return m.one(ctx, timeout, name, params, true)
	}
	l, err := m.pages(ctx, timeout, largestPage, params)
	if err == nil {
		l.whole, l.isStats = true, true
	}
	return l, err
}

// someStatistics is statistics for the queues whose names match a regular expression.
func (m *management) someStatistics(ctx context.Context, timeout time.Duration, filter string) (*listing, error) {
	return m.pages(ctx, timeout, largestPage, url.Values{"columns": {statsColumns}, "name": {filter}, "use_regex": {"true"}})
}

// roster lists every queue's name without asking any other node, as the default
// exchange has a binding to each.
func (m *management) roster(ctx context.Context, timeout time.Duration) (*listing, error) {
	at := time.Now()
	var bindings []struct{ Destination string }
	path := "/api/exchanges/" + url.PathEscape(m.vhost) + "/amq.default/bindings/source"
	if err := m.get(ctx, timeout, path, url.Values{"columns": {"destination"}}, &bindings); err != nil {
		return nil, err
	}
	queues := make([]queue, len(bindings))
	for i, binding := range bindings {
		queues[i].Name = binding.Destination
	}
	if bindings == nil || !plausible(queues) {
		return nil, errNotRabbit
	}
	return newListing(at, queues), nil
}

// expiring tells, for each policy's name, whether it has unused queues deleted.
func (m *management) expiring(ctx context.Context, timeout time.Duration) (map[string]bool, error) {
	var policies []struct {
		Name       string
		Definition definition
	}
	err := m.get(ctx, timeout, "/api/policies/"+url.PathEscape(m.vhost), nil, &policies)
	expiring := map[string]bool{}
	for _, policy := range policies {
		if len(policy.Name) <= longestName {
			expiring[policy.Name] = bool(policy.Definition.Expires)
		}
	}
	return expiring, err
}

// matching lists the names that the broker finds for a pattern.
func (m *management) matching(ctx context.Context, timeout time.Duration, p *pattern) (*listing, error) {
	return m.pages(ctx, timeout, p.pageSize, url.Values{"columns": {"name"}, "name": {p.text}, "use_regex": {"true"}})
}

// keepsRates reports whether the broker gathers message statistics at all.
func (m *management) keepsRates(ctx context.Context, timeout time.Duration) (bool, error) {
	var overview struct {
		Disabled  bool   `json:"disable_stats"`
		RatesMode string `json:"rates_mode"`
	}
	err := m.get(ctx, timeout, "/api/overview", url.Values{"columns": {"disable_stats,rates_mode"}}, &overview)
	return !overview.Disabled && overview.RatesMode != "none", err
}

func (m *management) queuesPath() string { return "/api/queues/" + url.PathEscape(m.vhost) }

// one returns a listing of the named queue, which is empty if there is none.
func (m *management) one(ctx context.Context, timeout time.Duration, name string, params url.Values, isStats bool) (*listing, error) {
	at := time.Now()
	var q queue
	switch err := m.get(ctx, timeout, m.queuesPath()+"/"+url.PathEscape(name), params, &q); {
	case errors.Is(err, errNotFound):
		return newListing(at, nil), nil
	case err != nil:
		return nil, err
	case q.Name != name || !q.plausible():
		return nil, errNotRabbit
	}
	// Only the statistics database, which also counts consumers, asks the other nodes about
	// a quorum queue. Any other length is from the answering node's own table.
	if q.Type == quorumType && (!isStats || q.Consumers.value == nil) {
		q.Ready.value, q.Unacked.value = nil, nil
	}
	l := newListing(at, []queue{q})
	l.isStats = isStats
	return l, nil
}

func (m *management) pages(ctx context.Context, timeout time.Duration, size int, params url.Values) (*listing, error) {
	at := time.Now()
	var queues []queue
	params.Set("page_size", strconv.Itoa(size))
	for number := 1; ; number++ {
		params.Set("page", strconv.Itoa(number))
		var page struct {
			Items []queue `json:"items"`
			Pages int     `json:"page_count"`
		}
		err := m.get(ctx, timeout, m.queuesPath(), params, &page)
		queues = append(queues, page.Items...)
		switch {
		case errors.Is(err, errPastEnd): // queues were deleted since the last page
			return newListing(at, queues), nil
		case err != nil:
			return nil, err
		case !plausible(page.Items):
			return nil, errNotRabbit
		case len(queues) > mostQueues:
			return nil, errManyQueues
		case number >= page.Pages || len(page.Items) == 0:
			return newListing(at, queues), nil
		}
	}
}

// get decodes the reply for an escaped path into target.
func (m *management) get(ctx context.Context, timeout time.Duration, path string, params url.Values, target any) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.base.String()+path+"?"+params.Encode(), nil)
	if err != nil {
		return err
	}
	if err := m.logIn(request); err != nil {
		return err
	}
	reply, err := m.http.Do(request)
	if err != nil {
		return fmt.Errorf("asking %s: %w", m.base.Host, errors.Unwrap(err)) // without the long URL
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return m.refusal(reply)
	}
	err = scalers.DecodeJSON(reply.Body, target)
	_, malformed := errors.AsType[*json.SyntaxError](err)
	switch _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); {
	case malformed, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: %w", errNotRabbit, err)
	case err != nil && !mistyped: // the rest is decoded around a value of another type, and the caller checks it
		return fmt.Errorf("%w: %w", errUnread, err)
	}
	return nil
}

func (m *management) logIn(request *http.Request) error {
	if m.tokens != nil {
		token, err := m.tokens.Token(request.Context())
		request.Header.Set("Authorization", "Bearer "+token)
		return err
	}
	if m.user != nil {
		password, _ := m.user.Password()
		request.SetBasicAuth(m.user.Username(), password)
	}
	return nil
}

func (m *management) refusal(reply *http.Response) error {
	var failure struct{ Error, Reason string }
	_ = scalers.DecodeJSON(reply.Body, &failure) // a proxy's page gives no detail
	switch {
	case reply.StatusCode == http.StatusNotFound:
		return fmt.Errorf("the virtual host %q %w", m.vhost, errNotFound)
	case failure.Error == "page_out_of_range":
		return errPastEnd
	}
	return scalers.StatusError(reply, failure.Reason)
}
