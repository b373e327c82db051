package kafka_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/kafkatest"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// watch subscribes to the triggers, and sends each one's number when it is woken.
func (f *fleet) watch(woken chan<- int, triggers ...int) (stop func()) {
	var stops []func()
	for _, i := range triggers {
		stop, err := f.client.(scalers.Pusher).Push(f.sources[i], func() { woken <- i }, func(error) {})
		require.NoError(f.t, err)
		stops = append(stops, stop)
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

func nextWake(t *testing.T, woken <-chan int) int {
	t.Helper()
	select {
	case i := <-woken:
		return i
	case <-time.After(kafkatest.Patience):
		t.Fatal("no wake came")
		return -1
	}
}

// awaitFetch waits until the scaler has sent a Fetch since the requests were last taken.
func (f *fleet) awaitFetch() {
	require.Eventually(f.t, func() bool {
		byKind, _ := f.TakeRequests()
		return byKind[kmsg.Fetch] > 0
	}, kafkatest.Patience, 10*time.Millisecond)
}

func TestPushWakesOnlyTheTriggerWithARecord(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.StartFake(t), 300, 9)
	f.mustRead()
	f.TakeRequests()
	woken := make(chan int, 1000)
	began := time.Now()
	// The first few get the long Fetch. The crowd must be covered although that is waiting.
	f.watch(woken, f.all()[:5]...)
	f.awaitFetch()
	f.watch(woken, f.all()[5:299]...)
	stop := f.watch(woken, 299)
	for _, i := range []int{200, 2, 17, 298} {
		f.produce(i)
		assert.Equal(t, i, nextWake(t, woken))
	}
	stop()
	f.produce(299, 200) // one has stopped, and the other has not been read since its wake
	f.produce(100)
	assert.Equal(t, 100, nextWake(t, woken))

	time.Sleep(time.Second)
	assert.Empty(t, woken)
	byKind, _ := f.TakeRequests()
	assert.Less(t, float64(byKind[kmsg.Fetch]), 40+10*time.Since(began).Seconds())
}

func TestPushWakesEveryTriggerAtOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.StartFake(t), 200, 1)
	f.mustRead()
	woken := make(chan int, 1000)
	f.watch(woken, f.all()...)
	f.produce(f.all()...)
	var got []int
	for range f.sources {
		got = append(got, nextWake(t, woken))
	}
	assert.ElementsMatch(t, f.all(), got)
}

func TestPushCoversGroupsAtDifferentOffsetsOfOnePartition(t *testing.T) {
	t.Parallel()
	f := kafkatest.StartFake(t).NewFixture(t, 1)
	f.Commit(0)
	early, late := f.Probe(), f.Probe("offsetResetPolicy", "earliest")
	client, err := early.Client(t.Context())
	require.NoError(t, err)
	woken := make(chan int, 10)
	for i, p := range []kafkatest.Probe{early, late} {
		_, err := client.Read(t.Context(), p.Parsed.Source)
		require.NoError(t, err)
		if i == 0 {
			f.Produce(1) // between the read and Notify
		}
		_, err = client.(scalers.Pusher).Push(p.Parsed.Source, func() { woken <- i }, func(error) {})
		require.NoError(t, err)
	}
	assert.Equal(t, 0, nextWake(t, woken))
	f.Produce(1)
	assert.Equal(t, 1, nextWake(t, woken))
}

// A full wait would leave push unconfirmed for longer than a sample lasts, and end every source's rest.
func TestTheFetchAfterAWakeWaitsOnlyForTheRestOfItsTime(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.StartFake(t), 1, 9)
	f.mustRead()
	woken, waits := make(chan int, 1), make(chan time.Duration, 100)
	f.watch(woken, 0)
	time.Sleep(2 * time.Second)
	f.Brokers.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		waits <- time.Duration(request.(*kmsg.FetchRequest).MaxWaitMillis) * time.Millisecond
		return nil, nil, false
	})
	f.produce(0)
	nextWake(t, woken)
	// The fake shows the Fetch that was waiting once more, as it answers it.
	assert.Less(t, min(<-waits, <-waits), kit.ConfirmEvery-time.Second)
}

func TestPushSurvivesFaults(t *testing.T) {
	t.Parallel()
	for fault, cause := range map[string]func(*fleet){
		"a lost session": func(f *fleet) {
			f.Brokers.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, TopLevel: true, Err: kerr.FetchSessionIDNotFound, Count: 2})
		},
		"a broker that hangs up": func(f *fleet) {
			leader := f.Brokers.LeaderFor(name(0), 0)
			f.SetFault(leader, kafkatest.HangsUp)
			time.AfterFunc(300*time.Millisecond, func() { f.SetFault(leader, kafkatest.Healthy) })
		},
		"a leader that has moved": func(f *fleet) {
			require.NoError(f.t, f.Brokers.MoveTopicPartition(name(0), 0, (f.Brokers.LeaderFor(name(0), 0)+1)%3))
		},
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, kafkatest.StartFake(t), 1, 1)
			f.mustRead()
			cause(f)
			woken := make(chan int, 1000)
			f.watch(woken, 0)
			for range 2 { // the first wake may be for the fault
				f.produce(0)
				nextWake(t, woken)
				kafkatest.Eventually(t, func() error { return f.errors()[0] })
			}
		})
	}
}

func TestABrokerThatDoesNotWaitCausesNoStorm(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.StartFake(t), 1, 1)
	f.mustRead()
	f.Answer(kmsg.Fetch, func(request kmsg.Request) kmsg.Response { return request.ResponseKind() })
	f.watch(make(chan int), 0)
	f.awaitFetch()
	time.Sleep(time.Second)
	byKind, _ := f.TakeRequests()
	assert.Less(t, byKind[kmsg.Fetch], 10)
}
