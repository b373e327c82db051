package servicebustest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const subscriptions = "/Subscriptions"

func (n *Namespace) serve(w http.ResponseWriter, r *http.Request) {
	var body string
	var fault Fault
	var e Entity
	n.with(func() {
		e = n.entities[strings.TrimPrefix(r.URL.Path, "/")]
		body, fault = n.answer(r)
	})
	switch {
	case e.Silent:
		<-r.Context().Done()
		return
	case e.Flood:
		body = feed("Queues", strings.Repeat("<entry/>", 1<<17))
	}
	if fault.Status == 0 {
		kind, _, _ := strings.Cut(body[1:], " ")
		w.Header().Set("Content-Type", "application/atom+xml;type="+kind+";charset=utf-8")
		fmt.Fprint(w, body)
		return
	}
	w.Header().Set("Content-Type", "application/xml; charset=utf-8")
	w.Header().Set("Retry-After", fault.RetryAfter)
	w.WriteHeader(fault.Status)
	fmt.Fprintf(w, "<Error><Code>%d</Code><Detail>%s TrackingId:%d_G0, SystemTracker:%s, Timestamp:2024-01-02T03:04:05</Detail></Error>",
		fault.Status, html.EscapeString(fault.Detail), time.Now().UnixNano(), html.EscapeString(r.Host+":"+r.URL.Path))
}

func (n *Namespace) answer(r *http.Request) (string, Fault) {
	n.requests++
	if len(n.faults) > 0 {
		fault := n.faults[0]
		if n.faults = n.faults[1:]; fault.Status != 0 {
			return "", fault
		}
	}
	if r.Method != http.MethodGet || r.FormValue("api-version") != "2021-05" {
		return "", Fault{Status: http.StatusBadRequest, Detail: "This fake only reads, with api-version 2021-05."}
	}
	if detail := refusal(r.Header.Get("Authorization")); detail != "" {
		return "", Fault{Status: http.StatusUnauthorized, Detail: detail}
	}
	path := strings.TrimPrefix(r.URL.Path, "/")
	e, found := n.entities[path]
	switch topic, _, inTopic := strings.Cut(path, subscriptions); {
	case found:
		return entry(path, e, false), Fault{}
	case path == "$Resources/Queues":
		return n.page("Queues", n.paths(func(p string) bool { return !strings.Contains(p, subscriptions) }), r), Fault{}
	case len(n.subscriptionsOf(topic)) == 0:
		return missing, Fault{}
	case !inTopic:
		return envelope(topic, "Topic", countDetails("d2p1", Entity{})+element("SubscriptionCount", len(n.subscriptionsOf(topic)))), Fault{}
	case path == topic+subscriptions:
		return n.page("Subscriptions", n.subscriptionsOf(topic), r), Fault{}
	}
	return "", Fault{Status: http.StatusNotFound, Detail: fmt.Sprintf("Entity '%s' was not found.", path)}
}

// refusal checks a login, and returns Service Bus's words if it will not do.
func refusal(authorization string) string {
	signature, isSAS := strings.CutPrefix(authorization, "SharedAccessSignature ")
	if !isSAS {
		if strings.TrimPrefix(authorization, "Bearer ") == Token {
			return ""
		}
		return "claim is empty or token is invalid."
	}
	fields, _ := url.ParseQuery(signature) // what does not parse does not match
	mac := hmac.New(sha256.New, []byte(Key))
	fmt.Fprintf(mac, "%s\n%s", strings.ToLower(url.QueryEscape(fields.Get("sr"))), fields.Get("se"))
	expiry, _ := strconv.ParseInt(fields.Get("se"), 10, 64)
	switch {
	case expiry < time.Now().Unix():
		return "ExpiredToken: The token is expired."
	case fields.Get("sig") != base64.StdEncoding.EncodeToString(mac.Sum(nil)):
		return "InvalidSignature: The token has an invalid signature."
	case fields.Get("skn") != "manage":
		return "Manage,EntityRead claims required for this operation."
	}
	return ""
}

func (n *Namespace) subscriptionsOf(topic string) []string {
	return n.paths(func(path string) bool { return strings.HasPrefix(path, topic+subscriptions+"/") })
}

func (n *Namespace) paths(keep func(string) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n.entities)), func(path string) bool { return !keep(path) })
}

func (n *Namespace) page(title string, paths []string, r *http.Request) string {
	skip, _ := strconv.Atoi(r.FormValue("$skip")) // 0 if absent
	size := n.pageSize
	if top, err := strconv.Atoi(r.FormValue("$top")); err == nil {
		size = min(size, top)
	}
	var entries strings.Builder
	for _, path := range paths[min(skip, len(paths)):min(skip+size, len(paths))] {
		entries.WriteString(entry(path, n.entities[path], true))
	}
	n.afterPage()
	return feed(title, entries.String())
}
