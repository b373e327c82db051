package faults

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// starvedRatio is how many times longer than they run this process's threads may
// wait for a CPU. Beyond it, our servers cannot be held to their deadlines.
const starvedRatio = 15

// machine is the witness to a lack of CPU.
type machine struct {
	starved        periods
	looks, hungers atomic.Int64
}

func (m *machine) watchCPU(ctx context.Context) {
	const gap = 500 * time.Millisecond
	ran, waited := scheduled()
	for from := time.Now(); kit.Sleep(ctx, gap); from = time.Now() {
		ranBefore, waitedBefore := ran, waited
		ran, waited = scheduled()
		m.looks.Add(1)
		overslept := time.Since(from) > gap+300*time.Millisecond
		if wait := waited - waitedBefore; overslept || wait > gap/2 && wait > starvedRatio*(ran-ranBefore) {
			m.hungers.Add(1)
			m.starved.add(from, time.Now())
		}
	}
}

func (m *machine) percentStarved() float64 {
	return 100 * float64(m.hungers.Load()) / float64(max(1, m.looks.Load()))
}

// scheduled returns how long this process's threads have run, and waited to run.
// What it cannot read counts as no wait, which excuses nothing.
func scheduled() (ran, waited time.Duration) {
	threads, _ := procfs.AllThreads(os.Getpid())
	for _, thread := range threads {
		if stat, err := thread.Schedstat(); err == nil {
			ran += time.Duration(stat.RunningNanoseconds)
			waited += time.Duration(stat.WaitingNanoseconds)
		}
	}
	return ran, waited
}
