package servicebus

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
	fake "github.com/backlog-scaler/backlog-scaler/scalers/servicebus/servicebustest"
)

var (
	jobs    = keys{"queueName": "jobs"}
	billing = keys{"topicName": "events", "subscriptionName": "billing"}
)

const billingPath = "events/Subscriptions/billing"

func probe(t *testing.T, n *fake.Namespace, more keys) *scalertest.Probe {
	return scalertest.NewProbe(t, Scalers()[0], keysFor(n, more))
}

func queues(pattern, operation string) keys {
	return keys{"queueName": pattern, "useRegex": "true", "operation": operation}
}

func TestOnlyActiveMessagesCountInOneRequest(t *testing.T) {
	n := fake.New(t)
	n.Set("shop/jobs", fake.Entity{Active: 12, Scheduled: 100, DeadLetter: 1000, Status: "SendDisabled"})
	p := probe(t, n, keys{"queueName": "shop/jobs"})
	got := p.MustRead()
	assert.InDelta(t, 12, got.Value, 0)
	assert.Equal(t, 3, got.Replicas)
	assert.Equal(t, "leaves out 100 scheduled, 1000 dead-lettered", got.Sample.Partitions[0].Note)
	assert.Equal(t, 1, n.Requests())
	assert.True(t, p.Parsed.OnDemand, "reads cost the namespace credits")
}

func TestADisabledEntityAsksForOneReplica(t *testing.T) {
	n := fake.New(t)
	for _, status := range []string{"ReceiveDisabled", "Disabled"} {
		n.Set(billingPath, fake.Entity{Active: 100, Status: status})
		got := probe(t, n, billing).MustRead()
		assert.Equal(t, 1, got.Replicas)
		assert.Contains(t, got.Sample.Notes[0], status)
	}
	n.Set(billingPath, fake.Entity{Status: "Disabled"})
	assert.False(t, probe(t, n, billing).MustRead().Active)

	n.Set("a", fake.Entity{Active: 100, Status: "Disabled"})
	n.Set("b", fake.Entity{Active: 15})
	for _, operation := range []string{"sum", "max"} {
		assert.Equal(t, 3, probe(t, n, queues("a|b", operation)).MustRead().Replicas, "only b asks for replicas")
	}
}

func TestPatterns(t *testing.T) {
	n := fake.New(t)
	for path, active := range map[string]int{
		"jobs-a": 1, "jobs-b": 0, "jobs-c": 0, "old-jobs-a": 40, "mail": 500, "mail-slow": 7,
		billingPath: 2, billingPath + "-eu": 3, "events/Subscriptions/audit": 60,
	} {
		n.Set(path, fake.Entity{Active: active})
	}
	for want, more := range map[float64]keys{
		1:       queues("jobs-.*", "sum"),
		1.0 / 3: queues("jobs-.*", "avg"),
		500:     queues(".*", "max"),
		507:     queues("mail|mail-slow", "sum"),
		5:       {"topicName": "events", "subscriptionName": "bill.*", "useRegex": "true"},
	} {
		got := probe(t, n, more).MustRead()
		assert.InDelta(t, want, got.Value, 0.001, more)
		assert.True(t, got.Active)
	}
}

func TestEveryPageIsReadOrNone(t *testing.T) {
	n := fake.New(t)
	for i := range 110 {
		n.Set(fmt.Sprint("jobs-", i), fake.Entity{Active: 1})
		n.Set(fmt.Sprint(billingPath, i), fake.Entity{Active: 2})
	}
	assert.InDelta(t, 110, probe(t, n, queues(".*", "sum")).MustRead().Value, 0)
	assert.Equal(t, 3, n.Requests())
	n.SetPageSize(70)
	assert.InDelta(t, 220, probe(t, n, keys{"topicName": "events", "subscriptionName": ".*", "useRegex": "true"}).MustRead().Value, 0)

	n.Fail(fake.Fault{}, fake.Fault{Status: 503})
	_, err := probe(t, n, queues(".*", "sum")).Read()
	assert.ErrorContains(t, err, "503")
}

func TestAnEndlessListingIsRefused(t *testing.T) {
	n := fake.New(t)
	n.SetPageSize(1)
	for i := range mostPages + 1 {
		n.Set(fmt.Sprint("jobs-", i), fake.Entity{})
	}
	c, err := probe(t, n, jobs).Client(t.Context())
	require.NoError(t, err)
	_, err = c.(*client).list(t.Context(), "")
	assert.ErrorContains(t, err, "over the limit")

	_, err = selection{name: ".*", pattern: true}.match(make([]entity, scalers.MaxMatches+1))
	assert.ErrorContains(t, err, "over the limit")
}

func TestPatternsShareAListing(t *testing.T) {
	n := fake.New(t)
	var sources []scalers.Source
	for i := range 20 {
		n.Set(fmt.Sprintf("team%d-jobs", i), fake.Entity{Active: i})
		sources = append(sources, probe(t, n, queues(fmt.Sprintf("team%d-.*", i), "sum")).Parsed.Source)
	}
	n.Set("broken", fake.Entity{Without: "ActiveMessageCount"})
	c, err := probe(t, n, jobs).Client(t.Context())
	require.NoError(t, err)
	var readers sync.WaitGroup
	for i, source := range sources {
		readers.Go(func() {
			sample, err := c.Read(t.Context(), source)
			assert.NoError(t, err, "an entity that it does not match must not fail a pattern")
			assert.InDelta(t, i, sample.Backlog(), 0)
		})
	}
	readers.Wait()
	later, err := c.Read(t.Context(), sources[0])
	require.NoError(t, err)
	assert.Positive(t, later.Delay)
	assert.Equal(t, 2, n.Requests(), "one page, and the one with nothing new that ends the listing")
}

func TestWhatIsNotThereIsAnError(t *testing.T) {
	n := fake.New(t)
	n.Set(billingPath, fake.Entity{})
	n.Set("mail", fake.Entity{})
	for want, more := range map[string]keys{
		"queue jobs does not exist":                            jobs,
		"subscription audit of topic events does not exist":    {"topicName": "events", "subscriptionName": "audit"},
		"topic evnets does not exist":                          {"topicName": "evnets", "subscriptionName": ".*", "useRegex": "true"},
		"there are no queues matching jobs-.*, among 1 listed": queues("jobs-.*", "sum"),
		`"events" is a topic`:                                  {"queueName": "events"},
	} {
		_, err := probe(t, n, more).Read()
		assert.ErrorContains(t, err, want)
	}
}

func TestAnAbsentCountIsAnError(t *testing.T) {
	n := fake.New(t)
	for without, want := range map[string]string{
		"ActiveMessageCount": "no ActiveMessageCount", "CountDetails": "no ActiveMessageCount", "content": "without content",
	} {
		n.Set("jobs", fake.Entity{Active: 9, Without: without})
		n.Set(billingPath, fake.Entity{Active: 9, Without: without})
		for _, more := range []keys{jobs, billing, queues("j.*", "sum")} {
			_, err := probe(t, n, more).Read()
			assert.ErrorContains(t, err, want)
		}
	}
	n.Set(billingPath, fake.Entity{Active: 9, Without: "MessageCount"})
	assert.InDelta(t, 9, probe(t, n, billing).MustRead().Value, 0, "a count that is not used may be absent")
}

func TestFaults(t *testing.T) {
	const busy = "The request was terminated because the namespace is being throttled. Error code : 50009. Please wait 2 seconds and try again."
	for name, c := range map[string]struct {
		fault    fake.Fault
		login    bool
		wait     time.Duration
		requests int
	}{
		"throttled":                {fault: fake.Fault{Status: 503, Detail: busy}, wait: 2 * time.Second, requests: 1},
		"told how long to wait":    {fault: fake.Fault{Status: 429, RetryAfter: "10"}, wait: 10 * time.Second, requests: 1},
		"expired login":            {fault: fake.Fault{Status: 401, Detail: "ExpiredToken: The token is expired."}, login: true, requests: 1},
		"no role on this entity":   {fault: fake.Fault{Status: 401, Detail: "Authorization failed for specified action: Manage,EntityRead."}, requests: 1},
		"a name is not a reason":   {fault: fake.Fault{Status: 401, Detail: "Unauthorized access on endpoint 'sb://shop/expired-orders'."}, requests: 1},
		"signed for another":       {fault: fake.Fault{Status: 401, Detail: "InvalidAudience: a token with a wrong audience."}, requests: 1},
		"a redirect":               {fault: fake.Fault{Status: 307}, requests: 1},
		"an outage is tried twice": {fault: fake.Fault{Status: 500}, requests: 2},
	} {
		t.Run(name, func(t *testing.T) {
			n := fake.New(t)
			n.Set("jobs", fake.Entity{})
			n.Fail(c.fault, c.fault, c.fault)
			_, err := probe(t, n, jobs).Read()
			require.ErrorContains(t, err, fmt.Sprintf("HTTP %d from Service Bus: %q", c.fault.Status, c.fault.Detail))
			assert.Equal(t, c.login, errors.Is(err, scalers.ErrLogin))
			var wait time.Duration
			if throttled, ok := errors.AsType[*scalers.ThrottledError](err); ok {
				wait = throttled.RetryAfter
			}
			assert.Equal(t, c.wait, wait)
			assert.Equal(t, c.requests, n.Requests())
		})
	}
}

func TestADeletionBetweenPagesHidesNoOtherEntity(t *testing.T) {
	for _, deletions := range []int{1, 2, 60, 99} {
		n := fake.New(t)
		var doomed []string
		for i := range deletions {
			doomed = append(doomed, fmt.Sprint("a-", i))
			n.Set(doomed[i], fake.Entity{})
		}
		for i := range 130 {
			n.Set(fmt.Sprint("jobs-", i), fake.Entity{Active: 1})
		}
		n.DeleteAfterNextPage(doomed...)
		assert.InDelta(t, 130, probe(t, n, queues("jobs-.*", "sum")).MustRead().Value, 0, deletions)
	}
}

func TestAnUnavailablePartitionIsAnError(t *testing.T) {
	n := fake.New(t)
	n.Set("jobs", fake.Entity{Limited: true})
	n.Set("mail", fake.Entity{Active: 4})
	for _, more := range []keys{jobs, queues(".*", "sum")} {
		_, err := probe(t, n, more).Read()
		assert.ErrorContains(t, err, "a partition is unavailable")
	}
	assert.InDelta(t, 4, probe(t, n, queues("m.*", "sum")).MustRead().Value, 0)
}

func TestSessionsAreRemarkedOn(t *testing.T) {
	n := fake.New(t)
	n.Set("jobs", fake.Entity{Active: 620, RequiresSession: true})
	n.Set(billingPath, fake.Entity{Active: 620, RequiresSession: true})
	n.Set("mail", fake.Entity{Active: 620})
	for _, more := range []keys{jobs, billing, queues(".*", "max")} {
		assert.Contains(t, probe(t, n, more).MustRead().Sample.Notes[0], "requires sessions")
	}
	assert.Empty(t, probe(t, n, keys{"queueName": "mail"}).MustRead().Sample.Notes)
}

func TestAnEntityThatWouldBeDeletedKeepsAReplica(t *testing.T) {
	const day = 24 * time.Hour
	n := fake.New(t)
	for _, c := range []struct {
		autoDelete string
		idle       time.Duration
		want       int
	}{
		{"", 1000 * day, 0},
		{"PT5M", 0, 1},
		{"P7DT12H", 0, 1},
		{"P14D", day, 0},
		{"P14D", 8 * day, 1},
		{"P427D", 400 * day, 0},
		{"P1Y2M", 300 * day, 0},
		{"soon", 0, 1},
	} {
		e := fake.Entity{AutoDeleteOnIdle: c.autoDelete, AccessedAt: time.Now().Add(-c.idle)}
		n.Set("jobs", e)
		n.Set(billingPath, e)
		for _, more := range []keys{jobs, billing, queues(".*", "sum")} {
			assert.Equal(t, c.want, probe(t, n, more).MustRead().Replicas, "%v %v", c, more)
		}
	}
}

func TestSubscriptionsThatJMSMakes(t *testing.T) {
	n := fake.New(t)
	for _, name := range []string{"name$client$D", "name$$ND", "name$ID:7f.1-a$D"} {
		n.Set("events/Subscriptions/"+name, fake.Entity{Active: 3})
		assert.InDelta(t, 3, probe(t, n, keys{"topicName": "events", "subscriptionName": name}).MustRead().Value, 0)
	}
}

func TestAReplyWithoutCountDetailsIsThrottling(t *testing.T) {
	n := fake.New(t)
	n.Set("jobs", fake.Entity{Active: 9, Without: "CountDetails"})
	for _, more := range []keys{jobs, queues("j.*", "sum")} {
		p := probe(t, n, more)
		_, err := p.Read()
		var throttled *scalers.ThrottledError
		require.ErrorAs(t, err, &throttled)
		assert.Equal(t, firstHold, throttled.RetryAfter)

		requests := n.Requests()
		_, err = p.Read()
		assert.ErrorContains(t, err, "Service Bus throttles the namespace")
		assert.Equal(t, requests, n.Requests())
	}
}

func TestOnlyTheFirstReplyWithoutCountsPausesTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := kit.Backoff{First: firstHold}
		var asked, pauses []int
		for second := range 300 {
			if h.Err() == nil {
				asked = append(asked, second)
				outcome := errNoDetails
				if second == 170 {
					outcome = nil
				}
				if _, ok := errors.AsType[*scalers.ThrottledError](hold(&h, outcome)); ok {
					pauses = append(pauses, second)
				}
			}
			time.Sleep(time.Second)
		}
		assert.Equal(t, []int{0, 10, 30, 70, 120, 170, 171, 181, 201, 241, 291}, asked)
		assert.Equal(t, []int{0, 171}, pauses)
	})
}

func TestAFloodIsRefusedBeforeItIsDecoded(t *testing.T) {
	n := fake.New(t)
	n.Set("jobs", fake.Entity{Flood: true})
	_, err := probe(t, n, jobs).Read()
	assert.ErrorContains(t, err, "tags and attributes")

	n.Fail(slices.Repeat([]fake.Fault{{Status: 400, Detail: strings.Repeat("x", maxReply)}}, 2)...)
	_, err = probe(t, n, billing).Read()
	assert.ErrorContains(t, err, "over the limit of 2048 KiB")
}

func FuzzParseEntities(f *testing.F) {
	f.Add([]byte(`<entry><title>q</title><content><QueueDescription><CountDetails><ActiveMessageCount>3</ActiveMessageCount></CountDetails></QueueDescription></content></entry>`))
	f.Add([]byte(`<feed><entry><content><SubscriptionDescription><Status>Disabled</Status><CountDetails><ActiveMessageCount>-1</ActiveMessageCount></CountDetails></SubscriptionDescription></content></entry></feed>`))
	f.Add([]byte(`<entry><content><QueueDescription><CountDetails><ActiveMessageCount/></CountDetails></QueueDescription></content></entry>`))
	f.Fuzz(func(t *testing.T, body []byte) {
		entities, err := parseEntities(body)
		if err != nil || len(entities) == 0 {
			return
		}
		if sample, err := combine(entities, "avg"); err == nil {
			assert.Regexp(t, `(?s)ActiveMessageCount.*\d`, string(body), "a count came from nowhere")
			assert.GreaterOrEqual(t, min(sample.Waiting, sample.Stuck), 0.0)
		}
	})
}
