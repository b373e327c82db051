package pagecache

import (
	"fmt"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/tiers"
)

// An Origin says where the figures in a Split came from.
type Origin string

// The origins, from the least exact to the most.
const (
	Unknown   Origin = "unknown"
	FromModel Origin = "model"
	FromAgent Origin = "agent"
)

// A Split divides a backlog into what the broker has in memory and what it must
// read from disk.
type Split struct {
	Origin Origin
	// Degraded, if set, says why Origin is less exact than the trigger asked for.
	Degraded string
	// TailLag and DiskLag are records, and add up to the backlog that is not remote. They and the
	// fields below mean nothing while Origin is Unknown.
	TailLag, DiskLag float64
	DiskBytes        float64
	// StrayLag is the part of DiskLag that the kernel evicted out of order. It asks for no replicas.
	StrayLag float64
	// TimeToEviction is how long until the oldest unread record leaves the cache.
	// It is unknown when that will not happen at today's rates.
	TimeToEviction scalers.Optional[time.Duration]

	// KeepUpRate is the records a second that consumers must finish to stay
	// Rules.EvictionMargin clear of eviction, or to get back there. It is 0
	// while eviction is far off.
	KeepUpRate float64
	// CatchUps has an entry for each broker that holds some of DiskLag.
	CatchUps []tiers.CatchUp
	// TailArrivalRate is the records a second that arrive in partitions with no
	// disk lag.
	TailArrivalRate float64
}

// What a Split shows in explain, on the status page and in /metrics.
var (
	origin    = &scalers.Detail{Section: "cache", Field: "origin", Label: "Cache split", Metric: "cache_origin", Help: "1 for where the cache split came from: agent, model or unknown."}
	cause     = &scalers.Detail{Section: "cache", Field: "degraded"}
	degraded  = &scalers.Detail{Metric: "cache_degraded", Total: true, Help: "1 if the cache split is less exact than the trigger asked for."}
	tailLag   = &scalers.Detail{Section: "cache", Field: "tailLag", Label: "Tail lag", Part: "tail", Metric: "tail_lag", Help: "Unread records in the broker's cache."}
	diskLag   = &scalers.Detail{Section: "cache", Field: "diskLag", Label: "Disk lag", Part: "disk", Metric: "disk_lag", Help: "Unread records on the broker's disk."}
	diskBytes = &scalers.Detail{Section: "cache", Field: "diskBytes", Metric: "disk_lag_bytes", Help: "Unread bytes on the broker's disk."}
	eviction  = &scalers.Detail{Section: "cache", Field: "evictionSeconds", Label: "Time to eviction", Metric: "eviction_seconds", Help: "Time until the oldest unread record leaves the cache."}

	// Details lists them, for scalers.Scaler.WithDetails.
	Details = []*scalers.Detail{origin, cause, degraded, tailLag, diskLag, diskBytes, eviction}
)

// Findings returns the figures that are known.
func (s Split) Findings() (all []scalers.Finding) {
	if s.Origin != Unknown {
		all = append(all,
			scalers.Finding{Detail: tailLag, Number: s.TailLag, Text: fmt.Sprintf("%.0f in the broker's cache", s.TailLag)},
			scalers.Finding{Detail: diskLag, Number: s.DiskLag, Text: fmt.Sprintf("%.0f on disk, %v MiB", s.DiskLag, tiers.Mebibytes(s.DiskBytes))},
			scalers.Finding{Detail: diskBytes, Number: s.DiskBytes})
	}
	all = append(all, tiers.TimeLeft(eviction, s.TimeToEviction)...)
	all = append(all, scalers.Finding{Detail: origin, Word: string(s.Origin), Text: strings.TrimSuffix(string(s.Origin)+": "+s.Degraded, ": ")})
	if s.Degraded != "" {
		return append(all, scalers.Finding{Detail: cause, Word: s.Degraded}, scalers.Finding{Detail: degraded, Number: 1})
	}
	return append(all, scalers.Finding{Detail: degraded})
}
