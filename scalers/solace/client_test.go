package solace

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// newPair returns a broker with 40 messages, and its standby, which shows none.
func newPair(t *testing.T) (primary, standby *broker, p *scalertest.Probe) {
	primary, standby = newBroker(t), newBroker(t)
	primary.set("jobs", 40, nil)
	standby.set("jobs", 0, nil)
	standby.with(func() { standby.state = "standby" })
	return primary, standby, probe(t, standby.url+", "+primary.url+"/", nil)
}

// lastChecked makes the last check of the Message VPN's state this old.
func lastChecked(t *testing.T, p *scalertest.Probe, age time.Duration) {
	c, err := p.Client(t.Context())
	require.NoError(t, err)
	active := c.(*client).active
	active["shop"] = sighting{broker: active["shop"].broker, at: time.Now().Add(-age)}
}

func TestTheActiveBrokerIsRememberedAndItsStateShared(t *testing.T) {
	primary, standby, p := newPair(t)
	assert.InDelta(t, 40, p.MustRead().Value, 0)
	assert.Equal(t, 1, standby.count(), "a standby's queue is never read")

	lastChecked(t, p, time.Millisecond)
	assert.Positive(t, p.MustRead().Sample.Delay)
	assert.Equal(t, 3, primary.count())
	lastChecked(t, p, shareState)
	assert.Zero(t, p.MustRead().Sample.Delay)
	assert.Equal(t, 5, primary.count())
}

func TestFailover(t *testing.T) {
	for name, fail := range map[string]func(*broker){
		"stands down":       func(b *broker) { b.state = "standby" },
		"goes silent":       func(b *broker) { b.override = silence },
		"loses its spool":   func(b *broker) { b.override = replying(400, `{"meta":{"responseCode":400,"error":{"code":412}}}`) },
		"refuses the login": func(b *broker) { b.password = "changed" },
	} {
		t.Run(name, func(t *testing.T) {
			primary, standby, p := newPair(t)
			before := p.MustRead().Sample.Arrived.Value
			primary.with(func() { fail(primary) })
			standby.with(func() { standby.state = "up" })
			standby.set("jobs", 41, object{"spooledMsgCount": 7_000_000})
			lastChecked(t, p, shareState)
			got := p.MustRead()
			assert.InDelta(t, 41, got.Value, 0)
			assert.InDelta(t, before, got.Sample.Arrived.Value, 0, "the other broker's lifetime total is not a flood")

			standby.set("jobs", 46, object{"spooledMsgCount": 7_000_005})
			assert.InDelta(t, before+5, p.MustRead().Sample.Arrived.Value, 0)
			standby.set("jobs", 46, object{"spooledMsgCount": 2})
			assert.InDelta(t, 2, p.MustRead().Sample.Arrived.Value, 0, "cleared statistics never make it negative")
		})
	}
}

func TestNoActiveBrokerIsAnErrorThatNamesEach(t *testing.T) {
	primary, standby, p := newPair(t)
	primary.with(func() { primary.password = "changed" })
	_, err := p.Read()
	assert.ErrorContains(t, err, standby.url+`: the state of Message VPN shop is "standby"`)
	assert.ErrorContains(t, err, primary.url+": login refused")
	assert.NotErrorIs(t, err, scalers.ErrLogin, "the standby takes the login, and may serve other Message VPNs")

	standby.with(func() { standby.password = "changed" })
	_, err = p.Read()
	assert.ErrorIs(t, err, scalers.ErrLogin)
}

func TestABrokerThatHasJustStoodDownGivesNoZero(t *testing.T) {
	primary, standby, p := newPair(t)
	p.MustRead()
	primary.with(func() { primary.state = "standby" })
	primary.set("jobs", 0, nil)
	standby.with(func() { standby.state = "up" })
	standby.set("jobs", 40, nil)
	lastChecked(t, p, time.Millisecond)
	assert.InDelta(t, 40, p.MustRead().Value, 0)

	standby.set("jobs", 0, nil)
	assert.Zero(t, p.MustRead().Value)
	before := standby.count()
	lastChecked(t, p, time.Millisecond)
	p.MustRead()
	assert.Equal(t, before+1, standby.count(), "a queue that stays empty costs no second check")
}

func TestANewClientStartsAtTheBrokerThatServedLast(t *testing.T) {
	primary, _, p := newPair(t)
	p.MustRead()
	fresh, err := p.Parsed.Connection.Connect(t.Context(), nil)
	require.NoError(t, err)
	defer fresh.Close()
	c := fresh.(*client)
	assert.Equal(t, primary.url, c.brokers[c.lastSighting(p.Parsed.Source.(*queue)).broker])
}
