package servicebustest

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
)

const (
	atom    = `xmlns="http://www.w3.org/2005/Atom"`
	created = "2024-01-02T03:04:05.6789012Z"
	never   = "P10675199DT2H48M5.4775807S"
	// missing comes with status 200.
	missing = `<feed ` + atom + `><title type="text">Publicly Listed Services</title><subtitle type="text">None.</subtitle>` +
		`<id>uuid:1;id=1</id><updated>` + created + `</updated><generator>Service Bus 1.1</generator></feed>`
)

func feed(title, entries string) string {
	return fmt.Sprintf(`<feed %s><title type="text">%s</title><id>feed</id><updated>%s</updated><link rel="self" href="feed"/>%s</feed>`,
		atom, title, created, entries)
}

func envelope(name, kind, description string) string {
	return fmt.Sprintf(`<entry %s><id>%[2]s?api-version=2021-05</id><title type="text">%[2]s</title><published>%[3]s</published>`+
		`<updated>%[3]s</updated><author><name>namespace</name></author><link rel="self" href="%[2]s"/><content type="application/xml">`+
		`<%[4]sDescription xmlns="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect" `+
		`xmlns:i="http://www.w3.org/2001/XMLSchema-instance">%[5]s</%[4]sDescription></content></entry>`, atom, name, created, kind, description)
}

func element(name string, value any) string { return fmt.Sprintf("<%[1]s>%[2]v</%[1]s>", name, value) }

func countDetails(prefix string, e Entity) string {
	return fmt.Sprintf(`<CountDetails xmlns:%s="http://schemas.microsoft.com/netservices/2011/06/servicebus">`, prefix) +
		element(prefix+":ActiveMessageCount", e.Active) + element(prefix+":DeadLetterMessageCount", e.DeadLetter) +
		element(prefix+":ScheduledMessageCount", e.Scheduled) + element(prefix+":TransferMessageCount", 0) +
		element(prefix+":TransferDeadLetterMessageCount", 0) + "</CountDetails>"
}

// entry describes an entity. The service gives a subscription that is read by name
// another prefix for its counts, and writes some of its times without a zone.
func entry(path string, e Entity, listed bool) string {
	name, kind, prefix, layout := path, "Queue", "d2p1", time.RFC3339
	if _, subscription, ok := strings.Cut(path, subscriptions+"/"); ok {
		name, kind, layout = subscription, "Subscription", "2006-01-02T15:04:05"
		if !listed {
			prefix = "d3p1"
		}
	}
	availability := "Available"
	if e.Limited {
		availability = "Limited"
	}
	text := envelope(name, kind, element("LockDuration", "PT1M")+element("RequiresSession", e.RequiresSession)+
		element("DefaultMessageTimeToLive", never)+element("MessageCount", e.Active+e.DeadLetter+e.Scheduled)+
		element("MaxDeliveryCount", 10)+element("Status", cmp.Or(e.Status, "Active"))+
		element("CreatedAt", created)+element("UpdatedAt", created)+element("AccessedAt", e.AccessedAt.UTC().Format(layout))+
		countDetails(prefix, e)+element("AutoDeleteOnIdle", cmp.Or(e.AutoDeleteOnIdle, never))+element("EntityAvailabilityStatus", availability))
	if e.Without != "" {
		text = regexp.MustCompile(fmt.Sprintf(`<(d\dp1:)?%[1]s[ >].*</(d\dp1:)?%[1]s>`, e.Without)).ReplaceAllString(text, "")
	}
	return text
}
