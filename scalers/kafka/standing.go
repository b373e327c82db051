package kafka

import (
	"slices"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
)

// RemoteConfig is the keys for topics with tiered storage.
type RemoteConfig struct {
	RemoteLagWeight         float64  `key:"remoteLagWeight" default:"3" min:"1" max:"1000" help:"How many cached records one in remote storage counts for. '1' turns that rule off."`
	MaxRemoteBytesPerSecond ByteSize `key:"maxRemoteBytesPerSecond" min:"1Ki" help:"The budget for one broker's reads from remote storage, such as '50Mi'. Groups that set it share it equally."`
}

// logsOf puts rows in the terms of tiers, or returns nil if none has lag.
func logsOf(rows []row) []tiers.Log {
	if !slices.ContainsFunc(rows, func(row row) bool { return row.lag > 0 }) {
		return nil
	}
	logs := make([]tiers.Log, len(rows))
	for i := range rows {
		row, l := &rows[i], &logs[i]
		*l = tiers.Log{
			Partition: tiers.Partition(row.key()), Leader: row.LeaderID, Next: row.position, End: row.high,
			Lag: float64(row.lag), Stuck: row.stuck, LocalStart: row.localStart, LastEnd: -1,
		}
		if row.scan.from == row.position {
			l.Next += row.scan.leading
		}
		if row.last != nil {
			l.LastEnd = row.last.high
		}
		setLimits(l, row.topic)
	}
	return logs
}

func setLimits(l *tiers.Log, t *cluster.Topic) {
	if r := t.Retention.Load(); r != nil {
		l.Kept, l.Local = tiers.Limits(r.Kept), tiers.Limits(r.Local)
	}
}

// addTiers adds to each sample where its lag lies and how long it has left there, and delivers it.
func (r *round) addTiers(reads []*groupRead) {
	if r.surveyor != nil && len(reads) > 0 {
		r.surveyor.Await(r.ctx)
	}
	for _, g := range reads {
		standing := tiers.Standing{Age: scalers.Known(time.Duration(0))}
		if g.logs != nil {
			standing = g.source.past.Assess(g.logs, time.Now())
		}
		if g.source.cache != nil && len(g.rows) > 0 {
			r.splitLag(g)
		}
		remote, keys := standing.Remote, g.source.remote
		remote.Weight, remote.Key, remote.BytesPerSecond = keys.RemoteLagWeight, "maxRemoteBytesPerSecond", float64(keys.MaxRemoteBytesPerSecond)
		if remote.BytesPerSecond > 0 && remote.CatchUps != nil {
			r.remoteReaders.Share(g.source.group, remote.CatchUps, r.began)
		}
		remote.Apply(&g.sample)
		if g.sample.OldestAge = standing.Age; g.sample.Findings == nil {
			g.sample.Findings = standing.Findings(g.lost)
		} else {
			g.sample.Findings = append(g.sample.Findings, standing.Findings(g.lost)...)
		}
		g.sayWhatIsUnknown()
		if g.pushCovers() {
			g.sample.Outlook = scalers.Settled
		}
		r.settle(g, g.sample, g.err)
	}
}

// pushCovers reports whether the group has caught up, and has a fixed set of topics whose new records bring a wake.
func (g *groupRead) pushCovers() bool {
	return g.sample.Empty() && g.logs == nil && len(g.rows) > 0 && len(g.notes) == 0 && g.source.pattern == nil &&
		!slices.ContainsFunc(g.source.lastStates(), func(k partitionState) bool { return k.ignored })
}

// sayWhatIsUnknown names the first lookup that has failed.
func (g *groupRead) sayWhatIsUnknown() {
	for i := range g.logs {
		l := &g.logs[i]
		if r := g.rows[i].topic.Retention.Load(); l.Lag > 0 && r != nil && r.Err != nil {
			tiers.Say(&g.sample, "The time to deletion is not known for topic %q: %v.", l.Topic, r.Err)
			return
		} else if !g.needsSize(l) {
			continue
		}
		if err := g.source.lookupState().weighErr; err != nil {
			tiers.Say(&g.sample, "Limits and budgets in bytes are not applied to topic %q: %v.", l.Topic, err)
			return
		}
	}
}

// splitLag adds to the sample what the last survey of the brokers' caches says of the lag that is not remote.
func (r *round) splitLag(g *groupRead) {
	positions := make([]pagecache.Position, len(g.rows))
	for i := range g.rows {
		row := &g.rows[i]
		positions[i] = pagecache.Position{
			Partition: pagecache.Partition{Topic: row.topic.Name, ID: row.ID}, Leader: row.LeaderID, Next: max(row.position, row.localStart), End: row.end,
		}
		if row.lag > 0 && !row.stuck {
			positions[i].Lag = float64(row.lag) - g.logs[i].RemoteLag()
		}
	}
	rules := g.source.cache
	rules.Apply(r.surveyor.Assess(g.source.group, positions, rules.EvictionMargin), &g.sample)
}
