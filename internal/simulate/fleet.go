package simulate

import (
	"strconv"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
)

// A fleet is a workload's pods.
type fleet struct {
	startup        int
	desired, ready int
	// starting holds the pods that are not ready, oldest first.
	starting []batch
	// A rollout replaces the outdated pods one by one, each once a surge pod has been ready for a second.
	template, outdated, surgeReadyAt int
	surgeReady                       bool
}

type batch struct {
	readyAt, pods int
}

// scale adds pods, or removes the newest.
func (f *fleet) scale(now, desired int) {
	if desired > f.desired {
		f.starting = append(f.starting, batch{now + f.startup, desired - f.desired})
	}
	for i, surplus := len(f.starting)-1, f.desired-desired; i >= 0 && surplus > 0; i-- {
		removed := min(surplus, f.starting[i].pods)
		f.starting[i].pods -= removed
		surplus -= removed
	}
	f.desired, f.ready, f.outdated = desired, min(f.ready, desired), min(f.outdated, desired)
	f.advance(now)
}

func (f *fleet) rollOut(now int) {
	f.template, f.outdated, f.surgeReadyAt = f.template+1, f.desired, now+f.startup
}

func (f *fleet) advance(now int) {
	for len(f.starting) > 0 && f.starting[0].readyAt <= now {
		f.ready += f.starting[0].pods
		f.starting = f.starting[1:]
	}
	if f.outdated > 0 && now > f.surgeReadyAt {
		f.outdated, f.surgeReadyAt = f.outdated-1, now+f.startup
	}
	f.surgeReady = f.outdated > 0 && now == f.surgeReadyAt
}

func (f *fleet) replicas() estimate.Replicas {
	r := estimate.Replicas{Desired: f.desired, Ready: f.ready, Total: f.desired + min(f.outdated, 1), Template: strconv.Itoa(f.template)}
	if f.surgeReady {
		r.Ready++
	}
	return r
}
