// Package redis scales on Redis lists, job queues and streams, on one server, a
// cluster, or a master that sentinels watch. It uses plain read commands, in pipelines.
package redis

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Scalers returns the package's scaler types.
func Scalers() []scalers.Scaler {
	return []scalers.Scaler{
		scalers.New[singleConnection, listConfig[singleConnection]]("redis").WithMigration(listMigration),
		scalers.New[clusterConnection, listConfig[clusterConnection]]("redis-cluster").WithMigration(listMigration),
		scalers.New[sentinelConnection, listConfig[sentinelConnection]]("redis-sentinel").WithMigration(listMigration),
		scalers.New[singleConnection, streamConfig[singleConnection]]("redis-streams").WithMigration(streamMigration),
		scalers.New[clusterConnection, streamConfig[clusterConnection]]("redis-cluster-streams").WithMigration(streamMigration),
		scalers.New[sentinelConnection, streamConfig[sentinelConnection]]("redis-sentinel-streams").WithMigration(streamMigration),
	}
}

var (
	envFirst = []string{"username", "password", "host", "hosts", "port", "ports"}
	bullKey  = regexp.MustCompile(`^bull:(.+):(?:wait|active|paused)$`)

	listMigration = scalers.Migration{
		ReadsUnsafeSsl: true, ReadsEnableTLS: true, Defaults: map[string]string{"listLength": "5"}, EnvFirst: envFirst, Adjust: suggestFormat,
		// A list loses each item that a worker takes.
		KeepCount: func(d scalers.Draft, _ string) error { d.LeaveOutInFlight(); return nil },
	}
	streamMigration = scalers.Migration{ReadsUnsafeSsl: true, ReadsEnableTLS: true, EnvFirst: envFirst, Adjust: keepOneTarget, KeepCount: keepStreamCount}
)

// suggestFormat points out a list that is only one of a queue's keys.
func suggestFormat(d scalers.Draft) {
	name := d.Seen("listName")
	switch bull := bullKey.FindStringSubmatch(name); {
	case d.Given("queueFormat"):
	case bull != nil:
		d.Advise(fmt.Sprintf("the list looks like BullMQ's: listName: %q with queueFormat: bullmq would count its active, prioritized and due jobs too", bull[1]))
	case strings.Contains(strings.ToLower(name), "celery"):
		d.Advise("the list looks like Celery's: queueFormat: celery would count its priorities, and the tasks that workers hold")
	}
}

// keepOneTarget leaves only the target that the built-in would use.
func keepOneTarget(d scalers.Draft) {
	if d.Given("consumerGroup") {
		d.Differs("Both undelivered and pending entries count, where the built-in counts only one kind.")
	}
	switch {
	case !d.Given("consumerGroup"):
		d.RemoveIgnored("lagCount", "pendingEntriesCount")
	case d.IsZero("lagCount"):
		d.RemoveIgnored("lagCount", "streamLength")
	default:
		d.RemoveIgnored("pendingEntriesCount", "streamLength")
	}
}

func keepStreamCount(d scalers.Draft, strategy string) error {
	switch {
	case !d.Given("consumerGroup"): // both count every entry
	case d.IsZero("lagCount"):
		return fmt.Errorf("without lagCount the built-in counts only entries in flight, and the server adds those waiting, "+
			"so the %s strategy starts other jobs; to start jobs for waiting entries, use lagCount", strategy)
	default:
		d.LeaveOutInFlight()
	}
	return nil
}
