package kafka

import (
	"context"
	"fmt"
	"slices"

	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
)

// A row is one partition of a read.
type row struct {
	topic *cluster.Topic
	*cluster.Partition
	offsets
	// progress is filled in with the sample.
	progress
	// last is what the previous sample saw, if there was one.
	last *partitionState
	err  error
}

func (row *row) key() cluster.Key { return cluster.Key{Topic: row.topic.Name, Partition: row.ID} }

func anyCommitMoved(rows []row) bool {
	return slices.ContainsFunc(rows, func(row row) bool { return row.last != nil && row.last.commit != row.commit })
}

func (g *groupRead) layOutRows() error {
	s, total := g.source, 0
	for _, t := range g.topics {
		total += len(t.Partitions)
	}
	if total > cluster.MaxPartitions {
		return fmt.Errorf("the trigger covers %d partitions, over the limit of %d", total, cluster.MaxPartitions)
	}
	states := s.lastStates()
	g.rules = s.of(g.members)
	g.rows = make([]row, 0, total)
	for _, t := range g.topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if !s.only.contains(p.ID) {
				continue
			}
			next := row{topic: t, Partition: p, offsets: offsets{commit: noCommit}, last: states.find(t, p.ID, len(g.rows))}
			if found := g.commits.Find(next.key()); found != nil && found.Err != nil {
				next.err = fmt.Errorf("reading its commit: %w", found.Err)
			} else if found != nil {
				next.commit, next.unfinished = max(found.Offset, noCommit), found.Unfinished
			}
			if next.last != nil {
				next.scan = next.last.scan
			}
			g.rows = append(g.rows, next)
		}
	}
	if len(g.rows) == 0 && total > 0 {
		return fmt.Errorf("partitionLimitation: topic %q has %d partitions, and none of them is in %.64s", g.topics[0].Name, len(g.topics[0].Partitions), s.only)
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
func (r *round) readOffsets(part *brokerBatch) {
	each := func(f func(*groupRead, *row)) {
		for _, g := range part.reads {
			for i := range g.rows {
				if row := &g.rows[i]; row.Leader == part.broker && row.err == nil {
					f(g, row)
				}
			}
		}
	}
	foretold := func(g *groupRead, row *row) bool { return row.last != nil && row.mayLag(g.rules, row.last.high) }

	var first, second logQueries
	each(func(g *groupRead, row *row) {
		if first.ends = append(first.ends, row.key()); foretold(g, row) {
			first.addLagging(g, row)
		}
	})
	if len(first.ends) == 0 {
		return
	}
	early := first.ask(r.ctx, part.broker)
	part.answered = early.err == nil
	each(func(g *groupRead, row *row) {
		row.high = early.offset(early.ends, row)
		row.start, row.end = row.high, row.high
		if row.err == nil && row.mayLag(g.rules, row.high) && !foretold(g, row) {
			second.addLagging(g, row)
		}
	})
	late := second.ask(r.ctx, part.broker)

	var doubtful []scanJob
	each(func(g *groupRead, row *row) {
		if answers := &late; row.mayLag(g.rules, row.high) {
			if foretold(g, row) {
				answers = &early
			}
			if row.start = answers.offset(answers.starts, row); g.source.readCommitted {
				row.end = min(answers.offset(answers.stable, row), row.high)
			}
			if local := answers.local[row.key()]; local.Err == nil {
				row.localStart = min(max(local.Offset, 0), row.high)
			}
		}
		if row.err == nil && row.prepareScan(g.rules, g.scans, r.began) {
			doubtful = append(doubtful, scanJob{g, row})
		}
	})
	r.scanRecords(part.broker, doubtful)
}

// logQueries is the partitions whose logs' ends, starts, last stable offsets and local starts are wanted of a leader.
type logQueries struct{ ends, starts, stable, local []cluster.Key }

// logAnswers is what the leader said to them.
type logAnswers struct {
	ends, starts, stable, local map[cluster.Key]cluster.Listed
	err                         error
}

func (q *logQueries) addLagging(g *groupRead, row *row) {
	if q.starts = append(q.starts, row.key()); g.source.readCommitted {
		q.stable = append(q.stable, row.key())
	}
	if r := row.topic.Retention.Load(); r == nil || r.Tiered || r.Err != nil {
		q.local = append(q.local, row.key())
	}
}

func (q *logQueries) ask(ctx context.Context, b *cluster.Broker) logAnswers {
	found, err := b.ListOffsets(ctx,
		cluster.OffsetQuery{Partitions: q.ends, At: cluster.Newest},
		cluster.OffsetQuery{Partitions: q.starts, At: cluster.Oldest},
		cluster.OffsetQuery{Partitions: q.stable, At: cluster.Newest, ReadCommitted: true},
		cluster.OffsetQuery{Partitions: q.local, At: cluster.OldestLocal})
	return logAnswers{found[0], found[1], found[2], found[3], err}
}

// offset returns the row's, from one of the answers, or gives the row an error.
func (a *logAnswers) offset(found map[cluster.Key]cluster.Listed, row *row) int64 {
	got, ok := found[row.key()]
	switch {
	case !ok && a.err != nil:
		row.err = a.err
	case !ok:
		row.err = fmt.Errorf("it is missing from the reply of broker %s", row.Leader.Address)
	case got.Err != nil:
		row.err = fmt.Errorf("broker %s: %w", row.Leader.Address, got.Err)
	case got.Offset < 0:
		row.err = fmt.Errorf("broker %s gave no offset", row.Leader.Address)
	}
	return got.Offset
}
