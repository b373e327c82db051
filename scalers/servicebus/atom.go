package servicebus

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// missingTitle heads the empty feed that Service Bus sends, with status 200, for
// an entity that does not exist.
const missingTitle = "Publicly Listed Services"

// nodeBytes is what an XML element or attribute is taken to cost once decoded.
const nodeBytes = 256

// An entity is a queue or subscription as the service described it.
type entity struct {
	name                  string
	status                string
	active                scalers.Optional[float64]
	scheduled, deadLetter int64
	// described is false for an entry without content, and detailed for one without CountDetails.
	described, detailed bool
	// limited says that a partition is unavailable, and missing from the counts.
	limited           bool
	isTopic, sessions bool
	// autoDelete is the idle time, since used, after which the service deletes the entity.
	autoDelete string
	used       time.Time
}

// A document is an Atom entry, or a feed of them.
type document struct {
	XMLName      xml.Name
	Title        string       `xml:"title"`
	Entries      []document   `xml:"entry"`
	Queue        *description `xml:"content>QueueDescription"`
	Subscription *description `xml:"content>SubscriptionDescription"`
	Topic        *struct{}    `xml:"content>TopicDescription"`
}

type description struct {
	Status, EntityAvailabilityStatus string
	RequiresSession                  bool
	AutoDeleteOnIdle                 string
	CreatedAt, UpdatedAt, AccessedAt string
	CountDetails                     *struct {
		// ActiveMessageCount is text, as an empty element would decode to the number 0.
		ActiveMessageCount                            string
		ScheduledMessageCount, DeadLetterMessageCount int64
	}
}

// decodeXML refuses a body with too many tags and attributes before it decodes any.
func decodeXML(body []byte, target any) error {
	nodes := bytes.Count(body, []byte("<")) + bytes.Count(body, []byte("="))
	if nodes > scalers.MaxReplyItems {
		return fmt.Errorf("the reply is over the limit of %d tags and attributes", scalers.MaxReplyItems)
	}
	var memory scalers.Reply
	defer memory.Release()
	if err := memory.Grow(len(body) + nodes*nodeBytes); err != nil {
		return err
	}
	if err := xml.Unmarshal(body, target); err != nil {
		return fmt.Errorf("the reply is not XML: %w", err)
	}
	return nil
}

// parseEntities returns the entity of an entry, or those of a feed.
func parseEntities(body []byte) ([]entity, error) {
	var doc document
	if err := decodeXML(body, &doc); err != nil {
		return nil, err
	}
	switch {
	case doc.XMLName.Local == "entry":
		return []entity{doc.entity()}, nil
	case doc.XMLName.Local != "feed":
		return nil, fmt.Errorf("the reply is a %.40q element, not an Atom entry or feed", doc.XMLName.Local)
	case doc.Title == missingTitle:
		return nil, errMissing
	}
	entities := make([]entity, len(doc.Entries))
	for i, entry := range doc.Entries {
		entities[i] = entry.entity()
	}
	return entities, nil
}

func (d document) entity() entity {
	e := entity{name: d.Title, isTopic: d.Topic != nil}
	found := cmp.Or(d.Queue, d.Subscription)
	if found == nil {
		return e
	}
	e.described, e.status, e.limited = true, found.Status, found.EntityAvailabilityStatus == "Limited"
	e.sessions, e.autoDelete, e.used = found.RequiresSession, found.AutoDeleteOnIdle, latest(found.CreatedAt, found.UpdatedAt, found.AccessedAt)
	if counts := found.CountDetails; counts != nil {
		e.detailed, e.scheduled, e.deadLetter = true, counts.ScheduledMessageCount, counts.DeadLetterMessageCount
		if n, err := strconv.ParseUint(strings.TrimSpace(counts.ActiveMessageCount), 10, 63); err == nil {
			e.active = scalers.Known(float64(n))
		}
	}
	return e
}
