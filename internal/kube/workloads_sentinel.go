package kube

import (
	"slices"
	"sync"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
)

// answersLast spares each sentinel's request a pass over every ScaledObject.
const answersLast = time.Second

// answers holds, by query, the answers for sentinels of objects that have dropped our metric.
type answers struct {
	mu      sync.Mutex
	madeAt  time.Time
	byQuery map[string]sentinel.Answer
}

// Sentinel returns the answer for the sentinel with the given query.
func (w *Workloads) Sentinel(query string) sentinel.Answer {
	w.answers.mu.Lock()
	defer w.answers.mu.Unlock()
	if time.Since(w.answers.madeAt) >= answersLast {
		w.answers.byQuery, w.answers.madeAt = w.makeAnswers(), time.Now()
	}
	return w.answers.byQuery[query]
}

// makeAnswers gives a query that several objects use the least that any of them needs,
// so that none can scale or fail another. One that names an object in full is that object's.
func (w *Workloads) makeAnswers() map[string]sentinel.Answer {
	made := map[string]sentinel.Answer{}
	for query, users := range w.usersOfDroppedQueries() {
		if at := slices.IndexFunc(users, func(o objectName) bool { return sentinel.Query(o.namespace, o.name) == query }); at >= 0 {
			users = users[at : at+1]
		}
		least := w.answerFor(users[0])
		for _, user := range users[1:] {
			a := w.answerFor(user)
			least = sentinel.Answer{Replicas: min(least.Replicas, a.Replicas), Fail: least.Fail && a.Fail}
		}
		made[query] = least
	}
	return made
}

func (w *Workloads) answerFor(o objectName) sentinel.Answer {
	object := w.ScaledObject(o.namespace, o.name)
	if !object.Dropped {
		return sentinel.Answer{}
	}
	// Unknown replicas cannot be held by failing, as the object would never turn Ready.
	replicas, _ := w.Replicas(o.namespace, o.name)
	return sentinel.Answer{Replicas: replicas.Desired, Fail: object.mustFail}
}

// usersOfDroppedQueries lists who uses each query of an object that has dropped our metric.
func (w *Workloads) usersOfDroppedQueries() map[string][]objectName {
	w.scaledObjects.mu.RLock()
	defer w.scaledObjects.mu.RUnlock()
	users := map[string][]objectName{}
	for _, object := range w.scaledObjects.objects {
		if object.Dropped {
			for _, query := range object.queries {
				users[query] = nil
			}
		}
	}
	for name, object := range w.scaledObjects.objects {
		for _, query := range object.queries {
			if others, dropped := users[query]; dropped {
				users[query] = append(others, name)
			}
		}
	}
	return users
}
