package servicebus

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// match returns the entities whose whole name fits the pattern.
func (s selection) match(listed []entity) ([]entity, error) {
	pattern, err := regexp.Compile(s.name)
	if err != nil {
		return nil, err
	}
	pattern.Longest()
	var matches []entity
	for _, e := range listed {
		if at := pattern.FindStringIndex(e.name); at != nil && at[1]-at[0] == len(e.name) {
			matches = append(matches, e)
		}
	}
	switch {
	case len(matches) == 0:
		return nil, fmt.Errorf("there are no %s, among %d listed", s, len(listed))
	case len(matches) > scalers.MaxMatches:
		return nil, fmt.Errorf("there are %d %s, over the limit of %d", len(matches), s, scalers.MaxMatches)
	}
	return matches, nil
}

// combine makes one sample of one or more entities. Messages that cannot be
// received are stuck: they keep one replica awake, and ask for no more.
func combine(entities []entity, operation string) (scalers.Sample, error) {
	var s scalers.Sample
	var disabled []entity
	for _, e := range entities {
		if err := e.check(); err != nil {
			return scalers.Sample{}, err
		}
		if s.KeepAwake == "" && e.nearDeletion(time.Now()) {
			s.KeepAwake = fmt.Sprintf("Service Bus deletes %.260s once it has been idle for %.40s (AutoDeleteOnIdle)", e.name, e.autoDelete)
		}
		part := scalers.Partition{Name: e.name, Backlog: e.active.Value, Note: e.leftOut()}
		if e.disabled() {
			part.Backlog, disabled = 0, append(disabled, e)
		}
		s.Partitions = append(s.Partitions, part)
	}
	s.Waiting = kit.Combine(operation, s.Partitions, func(p scalers.Partition) float64 { return p.Backlog })
	s.Stuck = kit.Combine(operation, entities, func(e entity) float64 { return e.active.Value }) - s.Waiting
	if len(disabled) > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("%s has the status %s, so no replica can receive from it.", disabled[0].name, disabled[0].status))
	}
	if len(disabled) > 1 {
		s.Notes = append(s.Notes, fmt.Sprintf("In all, %d of the %d matches are disabled.", len(disabled), len(entities)))
	}
	if i := slices.IndexFunc(entities, func(e entity) bool { return e.sessions }); i >= 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("%s requires sessions. Each session serves one receiver at a time, so replicas beyond the number of "+
			"sessions do not help. The management API does not tell that number; set maxReplicaCount to it.", entities[i].name))
	}
	if len(disabled) == len(entities) {
		s.MaxConsumers = scalers.Known(1)
	}
	return s, nil
}

// check says why the entity's count cannot be used, or returns nil.
func (e entity) check() error {
	switch {
	case e.isTopic:
		return fmt.Errorf("%.260q is a topic; give it as topicName, with a subscriptionName", e.name)
	case !e.described:
		return fmt.Errorf("the reply has an entry without content for %.260q", e.name)
	case !e.detailed:
		return fmt.Errorf("the reply has no ActiveMessageCount for %.260q: %w", e.name, errNoDetails)
	case !e.active.Known:
		return fmt.Errorf("the reply has no ActiveMessageCount for %.260q", e.name)
	case e.limited:
		return fmt.Errorf("the count of %.260q may be incomplete: its EntityAvailabilityStatus is Limited, so a partition is unavailable", e.name)
	}
	return nil
}

func (e entity) disabled() bool { return e.status == "Disabled" || e.status == "ReceiveDisabled" }

// leftOut describes the messages that ask for no replicas.
func (e entity) leftOut() string {
	var parts []string
	if e.disabled() {
		parts = append(parts, fmt.Sprintf("%.0f held by the status %s", e.active.Value, e.status))
	}
	if e.scheduled > 0 {
		parts = append(parts, fmt.Sprintf("%d scheduled", e.scheduled))
	}
	if e.deadLetter > 0 {
		parts = append(parts, fmt.Sprintf("%d dead-lettered", e.deadLetter))
	}
	if parts == nil {
		return ""
	}
	return "leaves out " + strings.Join(parts, ", ")
}
