package explain

import (
	"github.com/backlog-scaler/backlog-scaler/internal/manifest"
	"github.com/backlog-scaler/backlog-scaler/internal/sentinel"
)

// NoSentinel words the lack of a sentinel, for an object with the given need of one.
func NoSentinel(need string) string {
	harm := "an edit or a restart of KEDA can scale it in"
	if need == "fallback" {
		harm = "fallback does not apply"
	}
	return "The object has " + need + " and no sentinel trigger, so while backlog-scaler is down, " + harm + ". `backlog-scaler migrate` adds one."
}

// sentinelWarnings warns if the trigger with the given index lacks a sentinel.
func sentinelWarnings(object manifest.Object, index int) []string {
	o := sentinel.Object{Kind: object.Kind, Fallback: object.Spec.Fallback != nil, Triggers: object.Spec.Triggers}
	if !o.Lacks(o.Triggers[index]) {
		return nil
	}
	return []string{NoSentinel(o.Need())}
}
