package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Ranges is a set of partitions, written like 1,4-6. It is kept as sorted ranges
// that do not touch, so its size follows the text. Nil holds every partition.
type Ranges []span

type span struct{ first, last int32 }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Ranges) UnmarshalText(text []byte) error {
	var spans []span
	for item := range strings.SplitSeq(string(text), ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		s, err := parseSpan(item)
		if err != nil {
			return err
		}
		spans = append(spans, s)
	}
	if spans == nil {
		return errors.New("names no partition")
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	merged := Ranges{spans[0]}
	for _, s := range spans[1:] {
		if last := &merged[len(merged)-1]; s.first-1 <= last.last {
			last.last = max(last.last, s.last)
		} else {
			merged = append(merged, s)
		}
	}
	*r = merged
	return nil
}

func parseSpan(item string) (span, error) {
	from, to, isRange := strings.Cut(item, "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 31)
	last, errLast := strconv.ParseUint(strings.TrimSpace(to), 10, 31)
	if errFirst != nil || errLast != nil {
		return span{}, errors.New("an item is not a partition or a range, such as 1 or 4-6")
	}
	if first > last {
		return span{}, fmt.Errorf("the range %d-%d runs backwards", first, last)
	}
	return span{int32(first), int32(last)}, nil
}

func (r Ranges) contains(partition int32) bool {
	i, _ := slices.BinarySearchFunc(r, partition, func(s span, p int32) int { return cmp.Compare(s.last, p) })
	return r == nil || i < len(r) && r[i].first <= partition
}

func (r Ranges) String() string {
	items := make([]string, len(r))
	for i, s := range r {
		items[i] = strconv.Itoa(int(s.first))
		if s.last != s.first {
			items[i] += "-" + strconv.Itoa(int(s.last))
		}
	}
	return strings.Join(items, ",")
}
