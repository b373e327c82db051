package status

import (
	"slices"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
)

var (
	noStream = triggers.Flag{Name: "no_stream", Text: "An external-push trigger of the object has no stream, so only polls wake it. " +
		"If this lasts, as it does after new certificates, restart KEDA's operator."}
	noMetric = triggers.Flag{Name: "no_metric", Text: "KEDA wrote the object's HPA without our metric. " +
		"If this lasts, edit the object's spec or restart KEDA's operator."}
)

// WithFlags flags each trigger with the faults of its ScaledObject, which KEDA's calls do not show.
func WithFlags(list Lister, find func(namespace, name string) kube.ScaledObject) Lister {
	return func() []triggers.Status {
		statuses := list()
		// A stream can belong to an older entry of its trigger, so an object's are added up.
		streams := map[[3]string]int{}
		for _, s := range statuses {
			streams[[3]string{s.Namespace, s.Name, s.Address}] += s.Streams
		}
		for i := range statuses {
			s := &statuses[i]
			object := find(s.Namespace, s.Name)
			at := slices.IndexFunc(object.Servers, func(server kube.Server) bool { return server.Address == s.Address })
			if at < 0 {
				continue
			}
			if need := object.Servers[at].SentinelNeed; need != "" {
				s.Flags = append(s.Flags, triggers.Flag{Name: "no_sentinel", Text: explain.NoSentinel(need)})
			}
			if streams[[3]string{s.Namespace, s.Name, s.Address}] < object.Servers[at].Pushes {
				s.Flags = append(s.Flags, noStream)
			}
			if object.Dropped {
				s.Flags = append(s.Flags, noMetric)
			}
		}
		return statuses
	}
}
