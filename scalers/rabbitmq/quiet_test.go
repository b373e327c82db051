package rabbitmq

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func TestALargeVhostIsAskedOnlyAboutItsStirringQueues(t *testing.T) {
	f := startFake(t)
	for i := range 2 * largeVhost {
		f.set(fmt.Sprint("q", i), i%2, 0)
	}
	probe := scalertest.NewProbe(t, scaler, f.trigger("^q1$", regex))
	assert.Equal(t, largeIdlePoll, probe.MustRead().Sample.IdlePoll)
	connected, err := probe.Client(t.Context())
	require.NoError(t, err)
	c := connected.(*client)
	// next takes a listing and then statistics, and returns those with the filter of each request for them.
	next := func() (stats *listing, filters []string) {
		_, err := c.list(time.Minute, 0).Wait(t.Context())
		require.NoError(t, err)
		f.taken()
		c.scope(wholeVhost).stats.Forget()
		stats, err = c.vhostStatistics(time.Minute, 0).Wait(t.Context())
		require.NoError(t, err)
		for _, r := range f.taken() {
			if params := r.URL.Query(); params.Has("page") {
				filters = append(filters, params.Get("name"))
			}
		}
		return stats, slices.Compact(filters)
	}
	whole := []string{""}

	f.change(func() { f.statistics["q2"], f.statistics["q3"] = object{"consumers": 1}, rates(5, 5) })
	_, filters := next()
	require.Equal(t, whole, filters)

	f.set("q4", 7, 0)
	f.set("new.one", 0, 0)
	f.change(func() {
		delete(f.queues, "q5")
		f.leftOut["q6"], f.statistics["q6"] = true, object{"state": "down"}
	})
	stats, filters := next()
	assert.Equal(t, []string{`^(new\.one|q2|q3|q4|q5|q6)$`}, filters)
	assert.InDelta(t, 7, stats.queue("q4").total(), 0)
	assert.Nil(t, stats.queue("q5"))
	assert.Equal(t, "down", stats.queue("q6").State)
	assert.Len(t, stats.queues, 2*largeVhost)

	f.set("q4", 0, 0) // by a consumer that the statistics do not show yet
	next()
	_, filters = next()
	assert.Contains(t, filters[0], "q4")

	c.stirrings.wholeAt = time.Now().Add(-quietReuse)
	_, filters = next()
	assert.Equal(t, whole, filters)

	for i := range 2 * largeVhost {
		f.set(fmt.Sprint("q", i), 9, 0)
	}
	_, filters = next()
	assert.Equal(t, whole, filters, "so many names would not fit in a request")
}
