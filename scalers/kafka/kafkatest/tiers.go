package kafkatest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// Configure sets pairs of the topic's settings and their values.
func (f *Fixture) Configure(pairs ...string) {
	f.t.Helper()
	var changes []kadm.AlterConfig
	for i := 0; i < len(pairs); i += 2 {
		changes = append(changes, kadm.AlterConfig{Name: pairs[i], Value: &pairs[i+1]})
	}
	Eventually(f.t, func() error {
		replies, err := f.Admin.AlterTopicConfigs(f.t.Context(), changes, f.Topic)
		for _, reply := range replies {
			err = errors.Join(err, reply.Err)
		}
		return err
	})
}

// produceAged appends a record of each age to a partition, and returns their timestamps.
func (f *Fixture) produceAged(partition int32, ages ...time.Duration) (stamps []time.Time) {
	f.t.Helper()
	var records []*kgo.Record
	for _, age := range ages {
		stamps = append(stamps, time.Now().Add(-age))
		records = append(records, &kgo.Record{Topic: f.Topic, Partition: partition, Timestamp: stamps[len(stamps)-1]})
	}
	require.NoError(f.t, f.producer.ProduceSync(f.t.Context(), records...).FirstErr())
	return stamps
}

// awaitAge checks the first age that is known against a record's timestamp.
func (p Probe) awaitAge(stamp time.Time) {
	p.t.Helper()
	a := p.Await(func(t assert.TestingT, a scalertest.Answer) { assert.True(t, a.Sample.OldestAge.Known) })
	age := time.Since(stamp).Seconds()
	assert.InDelta(p.t, age, a.Sample.OldestAge.Value.Seconds(), max(0.1*age, 5))
}

func lagInSeconds(t *testing.T, c Cluster) {
	const records = 300
	for name, age := range map[string]func(left time.Duration) time.Duration{
		"steady": func(left time.Duration) time.Duration { return left * 2 * time.Second },
		"bursty": func(left time.Duration) time.Duration { return left/100*time.Hour + left*time.Millisecond },
		"sparse": func(left time.Duration) time.Duration { return left * left * 5 * time.Second },
	} {
		t.Run(name, func(t *testing.T) {
			f := c.NewFixture(t, 2)
			var ages []time.Duration
			for left := range time.Duration(records) {
				ages = append(ages, age(records-1-left))
			}
			stamps := f.produceAged(1, ages...)
			f.produceAged(0, 0)
			p := f.Probe(reset, earliest)
			for _, commit := range []int64{0, 99, 100, 250, 30, 297} {
				f.Commit(0, commit)
				p.AwaitBacklog(float64(1 + records - commit))
				p.awaitAge(stamps[commit])
			}
			f.Commit(1, records)
			assert.Equal(t, scalers.Known(time.Duration(0)), p.AwaitBacklog(0).Sample.OldestAge)
		})
	}
}

func backdatedRecords(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	f.Commit(0)
	p := f.Probe()
	p.AwaitBacklog(0)
	stamps := f.produceAged(0, time.Hour, time.Minute)
	p.AwaitBacklog(2) // a wake waits for no lookup
	p.awaitAge(stamps[0])
	f.Commit(1)
	p.AwaitBacklog(1)
	p.awaitAge(stamps[1])
}

// asleep is keys under which no lag would wake the workload.
var asleep = []string{target, "1000000", "activationLagThreshold", "1000000"}

func deletionByTime(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	f.Configure("retention.ms", "86400000")
	f.produceAged(0, 23*time.Hour+40*time.Minute, 22*time.Hour, 0)
	f.Commit(0)
	deletedIn := func(want time.Duration, active bool) {
		f.Probe(asleep...).Await(func(t assert.TestingT, a scalertest.Answer) {
			assert.InEpsilon(t, want.Seconds(), Finding(a.Sample, "deletionSeconds").Value, 0.12)
			assert.Equal(t, active, a.Active)
			assert.Equal(t, active, strings.Contains(strings.Join(a.Sample.Notes, " "), "Retention may delete"))
		})
	}
	deletedIn(20*time.Minute, true)
	f.Commit(1)
	deletedIn(2*time.Hour, false)

	f.Commit(0)
	f.Configure("retention.ms", "-1")
	Eventually(t, func() error {
		if a := f.Probe(asleep...).Next(); a.Active || Finding(a.Sample, "deletionSeconds").Known {
			return errors.New("records that are kept for ever have a deadline")
		}
		return nil
	})
}

func deletionBySize(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	f.Configure("retention.ms", "-1", "retention.bytes", "1048576")
	// 80 records of 10 KiB came in the last 800 s, so 22 more fit.
	for i := range 80 {
		record := &kgo.Record{Topic: f.Topic, Value: make([]byte, 10<<10), Timestamp: time.Now().Add(time.Duration(i-80) * 10 * time.Second)}
		_, _ = rand.Read(record.Value) // never fails
		require.NoError(t, f.producer.ProduceSync(t.Context(), record).FirstErr())
	}
	deletedIn := func(commit int64, seconds float64, active bool) {
		f.Commit(commit)
		Eventually(t, func() error {
			// Only a first sample takes the rate of arrival from the timestamps.
			a := f.Probe(asleep...).Next()
			if left := Finding(a.Sample, "deletionSeconds").Value; left < 0.8*seconds || left > 1.3*seconds || a.Active != active {
				return fmt.Errorf("%v s are left, and active is %v", left, a.Active)
			}
			return nil
		})
	}
	deletedIn(0, 220, true)
	deletedIn(60, 820, false)
}

func lostRecords(t *testing.T, c Cluster) {
	f := c.NewFixture(t, 1)
	logs([]int{100}, 10)(f)
	p := f.Probe(reset, earliest)
	lost := func(backlog, want float64) {
		t.Helper()
		p.AwaitBacklog(backlog)
		assert.Equal(t, scalers.Known(want), Finding(p.Next().Sample, "lostRecords"))
	}
	f.Trim(10)
	lost(90, 0)
	f.Trim(30)
	lost(70, 20)
	f.Trim(35)
	lost(65, 25)
	f.Commit(100)
	lost(0, 25)

	// A marker that expires was no record.
	f.Begin(1)(kgo.TryCommit)
	f.Commit(101)
	lost(0, 25)
	f.Trim(102)
	lost(0, 25)
}
