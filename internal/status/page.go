// Package status shows the live triggers: as a web page, and as Prometheus metrics.
package status

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/internal/observe"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
)

// A Lister returns every trigger's status, in a slice that the caller may keep.
type Lister func() []triggers.Status

// pageSize keeps the page quick however many triggers there are.
const pageSize = 50

const observedTab = "observed"

//go:embed page.html
var pageHTML string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{"number": explain.Number, "seconds": explain.Seconds}).Parse(pageHTML))

type view struct {
	Query, State string
	Tabs         []tab
	Rows         []row
	// Observed is set on the tab of observed objects, and has those of this page.
	Observed       *observe.Report
	First, Last    int
	Matches, Total int
	Previous, Next string
	Time           string
	Span           time.Duration
}

type tab struct {
	Name, Link string
	Count      int
	Current    bool
}

// Page serves the status page. It takes q (words to search for), state and page. observed is nil if nothing is.
func Page(list Lister, observed func() observe.Report) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		if err := pageTemplate.Execute(&body, newView(list(), observed, r.URL.Query())); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = body.WriteTo(w) // the browser may have left
	})
}

func newView(statuses []triggers.Status, observed func() observe.Report, params url.Values) view {
	v := view{
		Query: params.Get("q"), State: params.Get("state"), Total: len(statuses),
		Time: time.Now().UTC().Format("15:04:05 UTC"), Span: triggers.HistoryPoints * triggers.HistoryStep,
	}
	words := strings.Fields(strings.ToLower(v.Query))
	statuses = slices.DeleteFunc(statuses, func(s triggers.Status) bool { return !matches(s, words) })

	v.Tabs = []tab{{Name: "all", Link: v.link("", 1), Count: len(statuses), Current: v.State == ""}}
	counts := map[triggers.State]int{}
	for _, s := range statuses {
		counts[s.State]++
	}
	for _, state := range triggers.States {
		name := string(state)
		v.Tabs = append(v.Tabs, tab{Name: name, Link: v.link(name, 1), Count: counts[state], Current: v.State == name})
	}
	statuses = slices.DeleteFunc(statuses, func(s triggers.Status) bool { return v.State != "" && string(s.State) != v.State })
	slices.SortFunc(statuses, func(a, b triggers.Status) int {
		return cmp.Or(
			cmp.Compare(slices.Index(triggers.States, a.State), slices.Index(triggers.States, b.State)),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Source, b.Source),
		)
	})

	if v.Matches = len(statuses); observed != nil {
		report := observed()
		report.Objects = slices.DeleteFunc(report.Objects, func(o observe.Object) bool { return len(words) > 0 && !hasAll(fmt.Sprint(o, o.Findings), words) })
		// A server that only observes opens on that.
		if v.State == observedTab || v.Total == 0 && !params.Has("state") {
			v.State, v.Tabs[0].Current, v.Observed, v.Matches = observedTab, false, &report, len(report.Objects)
		}
		v.Tabs = append(v.Tabs, tab{Name: observedTab, Link: v.link(observedTab, 1), Count: len(report.Objects), Current: v.Observed != nil})
	}
	pages := max(1, (v.Matches+pageSize-1)/pageSize)
	page, _ := strconv.Atoi(params.Get("page")) // anything else means the first
	page = min(max(page, 1), pages)
	v.First, v.Last = (page-1)*pageSize+1, min(page*pageSize, v.Matches)
	if v.Observed != nil {
		v.Observed.Objects = v.Observed.Objects[v.First-1 : v.Last]
	} else {
		for _, s := range statuses[v.First-1 : v.Last] {
			v.Rows = append(v.Rows, newRow(s))
		}
	}
	if page > 1 {
		v.Previous = v.link(v.State, page-1)
	}
	if page < pages {
		v.Next = v.link(v.State, page+1)
	}
	return v
}

func (v view) link(state string, page int) string {
	return "?" + url.Values{"q": {v.Query}, "state": {state}, "page": {strconv.Itoa(page)}}.Encode()
}

func matches(s triggers.Status, words []string) bool {
	if len(words) == 0 {
		return true
	}
	text := s.Namespace + "/" + s.Name + " " + s.ScalerType + " " + s.Source
	if s.Err != nil {
		text += " " + s.Err.Error()
	}
	for _, flag := range s.Flags {
		text += " " + flag.Name + " " + flag.Text
	}
	return hasAll(text, words)
}

func hasAll(text string, words []string) bool {
	text = strings.ToLower(text)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}
