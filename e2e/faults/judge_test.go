package faults

import (
	"cmp"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestJudge(t *testing.T) {
	epoch := time.Now()
	at := func(second int) time.Time { return epoch.Add(time.Duration(second) * time.Second) }

	// 10 messages are sent from second 100 to 110, and finished from 200 to 210.
	var queue truth
	queue.sending.set(at(100), 10)
	queue.sent.set(at(110), 10)
	queue.finishing.set(at(200), 10)
	queue.finished.set(at(210), 10)
	queue.redelivering.add(at(250), at(260))
	queue.missing.add(at(300), at(320))
	queue.stalled.add(at(211), at(230))
	queue.stalled.add(at(220), at(235))
	var disturbed, unwell periods
	disturbed.add(at(130), at(140))
	unwell.add(at(150), at(160))
	var starved periods
	starved.add(at(170), at(171))
	var other truth // always holds 3
	other.sending.set(at(0), 3)
	other.sent.set(at(0), 3)
	lagging := &subject{truth: sum{{truth: &queue, lag: 5 * time.Second}}}
	pattern := &subject{truth: sum{{truth: &queue}, {truth: &other, lag: 5 * time.Second}}}
	plain := &subject{truth: sum{{truth: &queue}}, disturbed: []*periods{&disturbed}, unwell: []*periods{&unwell}}
	failure := errors.New("no sample")
	var nodeDown periods
	nodeDown.add(at(240), at(243))
	doubting := func(always bool) *subject {
		return &subject{truth: sum{{truth: &queue, doubt: doubt{words: "no sample", lasts: 10 * time.Second, always: always, nodesDown: []*periods{&nodeDown}}}}, disturbed: plain.disturbed}
	}

	for name, c := range map[string]struct {
		second, took int
		observation
		want verdict
	}{
		"the true value":                 {120, 0, observation{call: getMetrics, value: 10}, right},
		"zero while a write is unsure":   {105, 0, observation{call: getMetrics}, right},
		"zero within the sample's age":   {114, 0, observation{call: getMetrics}, right},
		"zero past the sample's age":     {116, 0, observation{call: getMetrics}, violation},
		"zero during a fault":            {135, 0, observation{call: getMetrics}, violation},
		"part of the backlog":            {120, 0, observation{call: getMetrics, value: 7}, violation},
		"finished work":                  {216, 0, observation{call: getMetrics, value: 10}, violation},
		"zero for a deleted queue":       {310, 0, observation{call: getMetrics}, violation},
		"inactive with work":             {135, 0, observation{call: isActive}, violation},
		"inactive without work":          {50, 0, observation{call: isActive}, right},
		"a stream says inactive":         {50, 0, observation{call: streamMessage}, violation},
		"a stream misses work":           {120, 0, observation{call: streamState}, violation},
		"a stream is late in a fault":    {135, 0, observation{call: streamState}, duringFault},
		"an error in a fault":            {135, 0, observation{call: getMetrics, err: failure}, duringFault},
		"an error after the recovery":    {141, 0, observation{call: getMetrics, err: failure}, violation},
		"an error that the witness saw":  {155, 0, observation{call: getMetrics, err: failure}, brokerUnwell},
		"a slow call in a fault":         {132, 4, observation{call: getMetrics, err: failure}, violation},
		"a slow call on a stuck machine": {169, 4, observation{call: getMetrics, value: 10}, machineStarved},

		"a doubt as the queue empties": {215, 0, observation{subject: doubting(true), call: getMetrics, err: failure}, zeroDoubted},
		"a doubt that lasts too long":  {231, 0, observation{subject: doubting(true), call: getMetrics, err: failure}, violation},
		"a doubt of a full queue":      {145, 0, observation{subject: doubting(true), call: getMetrics, err: failure}, violation},
		"a doubt that needs a fault":   {215, 0, observation{subject: doubting(false), call: getMetrics, err: failure}, violation},
		"a doubt with a node down":     {242, 0, observation{subject: doubting(false), call: getMetrics, err: failure}, zeroDoubted},
		"another error as it empties":  {215, 0, observation{subject: doubting(true), call: getMetrics, err: errors.ErrUnsupported}, violation},

		"finished work after a crash":       {255, 0, observation{call: getMetrics, value: 10}, right},
		"more than was ever sent":           {255, 0, observation{call: getMetrics, value: 11}, violation},
		"zero within the broker's lag":      {119, 0, observation{subject: lagging, call: getMetrics}, right},
		"zero past the broker's lag":        {121, 0, observation{subject: lagging, call: getMetrics}, violation},
		"a lagging figure after a stall":    {243, 0, observation{subject: lagging, call: getMetrics, value: 10}, right},
		"the same once it was renewed":      {245, 0, observation{subject: lagging, call: getMetrics, value: 10}, violation},
		"a current figure in a stall":       {225, 0, observation{call: getMetrics, value: 10}, violation},
		"a deleted queue within the lag":    {306, 0, observation{subject: lagging, call: getMetrics}, violation},
		"a pattern's sum":                   {120, 0, observation{subject: pattern, call: getMetrics, value: 13}, right},
		"one queue's lag lent to another":   {116, 0, observation{subject: pattern, call: getMetrics, value: 3}, violation},
		"a pattern without a deleted queue": {310, 0, observation{subject: pattern, call: getMetrics, value: 3}, right},
	} {
		o := c.observation
		o.subject, o.start, o.end, o.since = cmp.Or(o.subject, plain), at(c.second), at(c.second+c.took), at(c.second).Add(-sampleAge)
		got, _ := judge(o, &starved)
		assert.Equal(t, c.want, got, name)
	}
}
