package kafka

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

// drain has a consumer finish step records at each interval, from a lag that stays the
// same, and returns the records that scans read. Each scan reads one batch.
func drain(lag, step, batch int64, interval time.Duration, steps int) (scanned int64) {
	const sampleEvery = 4500 * time.Millisecond
	h, group := newHistory(rules{}), cluster.Members{Count: scalers.Known(1)}
	for elapsed := time.Duration(0); elapsed < interval*time.Duration(steps); elapsed += sampleEvery {
		now, position := h.now.Add(elapsed), int64(elapsed/interval)*step
		rows := []row{{
			topic: h.topic, Partition: &h.topic.Partitions[0], last: h.source.states.find(h.topic, 0, 0),
			offsets: offsets{commit: position, end: position + lag, high: position + lag},
		}}
		if rows[0].last != nil {
			rows[0].scan = rows[0].last.scan
		}
		if allowance := h.source.allowScans(anyCommitMoved(rows), group, now); rows[0].prepareScan(rules{}, allowance, now) {
			rows[0].scan.to++
			h.source.chargeScan(allowance, yield{records: batch, work: true})
			scanned += batch
		}
		h.source.observe(&groupRead{rows: rows, members: group}, now, now)
	}
	return scanned
}

func TestScansReadUnderAHundredthOfWhatConsumersDo(t *testing.T) {
	const steps = 2000
	for _, c := range []struct {
		lag, step, batch int64
		interval         time.Duration
	}{
		{4000, 100, 500, 5 * time.Second},
		{4000, 100, 100, time.Minute},
		{10, 10, 10, 5 * time.Second},
		{1, 1, 1, 2 * time.Minute},
	} {
		assert.Less(t, drain(c.lag, c.step, c.batch, c.interval, steps), steps*c.step/100, "%+v", c)
	}
}

func TestALargeLagIsScannedOnceItHasStood(t *testing.T) {
	assert.EqualValues(t, 1, drain(maxScanLag, 1, 1, 20*time.Second, 1))
	assert.Zero(t, drain(maxScanLag+1, 1, 1, time.Hour, 1))
	busy := scanAllowance{paid: true, attended: true}
	assert.False(t, busy.covers(100, 5))
	assert.True(t, busy.covers(100, 10), "while the group commits on other partitions")
}
