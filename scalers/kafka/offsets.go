package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/IBM/sarama"
)

// maxPartitions is the most that one trigger may count.
const maxPartitions = 100_000

// A row is one partition of a reading.
type row struct {
	topic *topic
	*partition
	offsets
	// progress is filled in with the sample.
	progress
	// last is what the previous sample saw, if there was one.
	last *mark
	err  error
}

func (row *row) key() key { return key{row.topic.name, row.id} }

func anyCommitMoved(rows []row) bool {
	return slices.ContainsFunc(rows, func(row row) bool { return row.last != nil && row.last.commit != row.commit })
}

// askLeaders reads each partition's offsets.
func (r *round) askLeaders(wave []*reading) {
	parts := shares{}
	for _, g := range wave {
		if g.err = g.layOutRows(); g.err != nil {
			g.rows = nil
			continue
		}
		g.scans = g.source.allowScans(anyCommitMoved(g.rows), g.members, r.began)
		for i := range g.rows {
			if row := &g.rows[i]; row.leader == nil {
				row.err = errors.New("it has no leader")
			} else {
				parts.add(row.leader, g)
			}
		}
	}
	r.stage(wave, parts, r.readOffsets, r.yield, r.finish)
}

func (g *reading) layOutRows() error {
	s, total := g.source, 0
	for _, t := range g.topics {
		total += len(t.partitions)
	}
	if total > maxPartitions {
		return fmt.Errorf("the trigger covers %d partitions, over the limit of %d", total, maxPartitions)
	}
	marks := s.lastMarks()
	g.rows = make([]row, 0, total)
	for _, t := range g.topics {
		for i := range t.partitions {
			p := &t.partitions[i]
			if !s.only.contains(p.id) {
				continue
			}
			next := row{topic: t, partition: p, offsets: offsets{commit: noCommit}, last: marks.find(t, p.id, len(g.rows))}
			if found := g.commits.find(t.name, p.id); found != nil && found.ErrorCode != 0 {
				next.err = fmt.Errorf("reading its commit: %w", sarama.KError(found.ErrorCode))
			} else if found != nil {
				next.commit = max(found.Offset, noCommit)
			}
			if next.last != nil {
				next.scan = next.last.scan
			}
			g.rows = append(g.rows, next)
		}
	}
	if len(g.rows) == 0 && s.topic != "" {
		return fmt.Errorf("partitionLimitation: topic %q has %d partitions, and none of them is in %.64s", s.topic, total, s.only)
	}
	return nil
}

// mayLag reports whether the row can have lag in a log that ends at high. A group
// with no commit starts from the end unless it resets to the start.
func (row *row) mayLag(r rules, high int64) bool {
	return row.commit != high && (row.commit != noCommit || r.earliest)
}

// readOffsets asks one leader for the ends of its partitions, and for more only
// about those that have lag. Where the last sample foretells that, one round trip does both.
func (r *round) readOffsets(part *share) {
	each := func(f func(*reading, *row)) {
		for _, g := range part.readings {
			for i := range g.rows {
				if row := &g.rows[i]; row.leader == part.broker && row.err == nil {
					f(g, row)
				}
			}
		}
	}
	foretold := func(g *reading, row *row) bool { return row.last != nil && row.mayLag(g.source.rules, row.last.high) }

	var first, second logQueries
	each(func(g *reading, row *row) {
		if first.ends = append(first.ends, row.key()); foretold(g, row) {
			first.addLagging(g, row)
		}
	})
	if len(first.ends) == 0 {
		return
	}
	early := first.ask(r.ctx, part.broker)
	part.answered = early.err == nil
	each(func(g *reading, row *row) {
		row.high = early.offset(early.ends, row)
		row.start, row.end = row.high, row.high
		if row.err == nil && row.mayLag(g.source.rules, row.high) && !foretold(g, row) {
			second.addLagging(g, row)
		}
	})
	late := second.ask(r.ctx, part.broker)

	var doubtful []scanJob
	each(func(g *reading, row *row) {
		if answers := &late; row.mayLag(g.source.rules, row.high) {
			if foretold(g, row) {
				answers = &early
			}
			if row.start = answers.offset(answers.starts, row); g.source.readCommitted {
				row.end = min(answers.offset(answers.stable, row), row.high)
			}
		}
		if row.err == nil && row.prepareScan(g.source.rules, g.scans, r.began) {
			doubtful = append(doubtful, scanJob{g, row})
		}
	})
	r.scanRecords(part.broker, doubtful)
}

// logQueries is the partitions whose logs' ends, starts and last stable offsets are wanted of a leader.
type logQueries struct{ ends, starts, stable []key }

// logAnswers is what the leader said to them.
type logAnswers struct {
	ends, starts, stable map[key]listed
	err                  error
}

func (q *logQueries) addLagging(g *reading, row *row) {
	if q.starts = append(q.starts, row.key()); g.source.readCommitted {
		q.stable = append(q.stable, row.key())
	}
}

func (q *logQueries) ask(ctx context.Context, b *broker) logAnswers {
	found, err := listOffsets(ctx, b,
		offsetQuery{q.ends, sarama.OffsetNewest, sarama.ReadUncommitted},
		offsetQuery{q.starts, sarama.OffsetOldest, sarama.ReadUncommitted},
		offsetQuery{q.stable, sarama.OffsetNewest, sarama.ReadCommitted})
	return logAnswers{found[0], found[1], found[2], err}
}

// offset returns the row's, from one of the answers, or gives the row an error.
func (a *logAnswers) offset(found map[key]listed, row *row) int64 {
	got, ok := found[row.key()]
	switch {
	case !ok && a.err != nil:
		row.err = a.err
	case !ok:
		row.err = fmt.Errorf("it is missing from the reply of broker %s", row.leader.address)
	case got.code != sarama.ErrNoError:
		row.err = fmt.Errorf("broker %s: %w", row.leader.address, got.code)
	case got.offset < 0:
		row.err = fmt.Errorf("broker %s gave no offset", row.leader.address)
	}
	return got.offset
}
