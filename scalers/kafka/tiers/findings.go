package tiers

import (
	"fmt"
	"slices"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// What a Standing shows in explain, on the status page and in /metrics.
var (
	remoteLag = &scalers.Detail{Section: "tiers", Field: "remoteLag", Label: "Remote lag", Part: "remote", Metric: "remote_lag", Help: "Unread records that are only in remote storage."}
	offload   = &scalers.Detail{Section: "tiers", Field: "offloadSeconds", Label: "Time to offload", Metric: "offload_seconds", Help: "Least time until the oldest unread record is only in remote storage."}
	deletion  = &scalers.Detail{Section: "tiers", Field: "deletionSeconds", Label: "Time to deletion", Metric: "deletion_seconds", Help: "Least time until retention deletes an unread record."}
	urgent    = &scalers.Detail{Metric: "near_deletion", Total: true, Help: "1 if an unread record is within half a margin of deletion."}
	lost      = &scalers.Detail{Section: "tiers", Field: "lostRecords", Label: "Lost records", Metric: "lost_records", Help: "Records deleted before the group had committed them, since the trigger was first read."}

	// Details lists them, for scalers.Scaler.WithDetails.
	Details = []*scalers.Detail{remoteLag, offload, deletion, urgent, lost}

	// nothing is what most samples share.
	nothing = []scalers.Finding{{Detail: remoteLag}, {Detail: lost}}
)

// Findings returns the figures that are known, with the records that were deleted unread. Appending to them is safe.
func (s Standing) Findings(lostRecords int64) []scalers.Finding {
	if s.Remote.Lag == 0 && !s.Offload.Known && !s.Remote.Left.Known && lostRecords == 0 {
		return nothing
	}
	count := func(detail *scalers.Detail, n float64, format string) []scalers.Finding {
		if n == 0 {
			return []scalers.Finding{{Detail: detail}}
		}
		return []scalers.Finding{{Detail: detail, Number: n, Text: fmt.Sprintf(format, n)}}
	}
	all := slices.Concat(
		count(remoteLag, s.Remote.Lag, "%.0f in remote storage"), TimeLeft(offload, s.Offload), TimeLeft(deletion, s.Remote.Left),
		count(lost, float64(lostRecords), "%.0f deleted before the group had committed them"))
	if s.Urgent {
		all = append(all, scalers.Finding{Detail: urgent, Number: 1})
	}
	return all
}
