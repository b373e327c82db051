package kafka

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

// maxPatternBytes bounds the work of matching every topic in a cluster.
const maxPatternBytes = 1024

// A Pattern is a regular expression for a topic's whole name, as Kafka's consumers take one.
type Pattern struct {
	text  string
	whole *regexp.Regexp
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) error {
	if len(text) > maxPatternBytes {
		return fmt.Errorf("is longer than %d bytes", maxPatternBytes)
	}
	whole, err := regexp.Compile(string(text))
	if err != nil {
		return errors.New("is not a regular expression in RE2's syntax, such as orders-.*")
	}
	whole.Longest()
	*p = Pattern{string(text), whole}
	return nil
}

func (p Pattern) String() string { return p.text }

// match returns the names that match. librdkafka takes ^orders- for a prefix, which here would
// match nothing and never wake the workload, so that is an error.
func (p Pattern) match(names []string) (matched []string, err error) {
	for _, name := range names {
		if at := p.whole.FindStringIndex(name); at != nil && at[1]-at[0] == len(name) {
			matched = append(matched, name)
		} else if at != nil && strings.HasPrefix(p.text, "^") && !strings.HasSuffix(p.text, "$") {
			return nil, fmt.Errorf("topicPattern: matches only the start of topic %q; end it with .* to count that topic, or with $ to leave it out", name)
		}
	}
	return matched, nil
}

// A selection is the topics that a trigger's keys ask for. With neither field, it is those that the group reads.
type selection struct {
	// named is sorted.
	named   []string
	pattern *Pattern
}

func (s selection) given() bool { return s.named != nil || s.pattern != nil }

func (s selection) String() string {
	switch {
	case s.pattern != nil:
		return "the topics that match " + s.pattern.text
	case s.named == nil:
		return "all its topics"
	}
	return strings.Join(s.named, ", ")
}

// A matching is the topics of a listing that a source's pattern selects.
type matching struct {
	listing *cluster.Listing
	names   []string
	err     error
}

// matches returns the source's topics, in order. A broker that is behind may not list
// one yet, so those that had lag stay until a lookup has shown that they are gone.
func (s *source) matches(listing *cluster.Listing) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.matched == nil || s.matched.listing != listing {
		names, err := s.pattern.match(listing.Names)
		s.matched = &matching{listing, names, err}
	}
	names := s.matched.names
	for _, k := range s.states {
		if at, listed := slices.BinarySearch(names, k.topic.Name); k.lagging && !listed {
			names = slices.Insert(slices.Clip(names), at, k.topic.Name)
		}
	}
	return names, s.matched.err
}

// withOwnTopics adds, of the topics that a Streams application reads, those that it has made for itself.
func withOwnTopics(selected, read []string, application string) []string {
	own := slices.DeleteFunc(read, func(name string) bool { return !strings.HasPrefix(name, application+"-") })
	return slices.Compact(slices.Sorted(slices.Values(append(own, selected...))))
}
