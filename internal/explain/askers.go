package explain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/explain/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Local reads the brokers through registry, and looks FromEnv keys up with getenv.
func Local(registry *triggers.Registry, getenv func(string) string) Asker {
	return func(ctx context.Context, ref triggers.Ref) (*pb.Explanation, error) {
		var unset []string
		ref.Metadata = maps.Clone(ref.Metadata)
		for _, key := range slices.Sorted(maps.Keys(ref.Metadata)) {
			if !strings.HasSuffix(key, scalers.FromEnv) {
				continue
			}
			variable := strings.TrimSpace(ref.Metadata[key])
			if ref.Metadata[key] = getenv(variable); ref.Metadata[key] == "" {
				unset = append(unset, fmt.Sprintf("%s is left out, as KEDA would leave it: the variable %q is empty or not set here", key, variable))
			}
		}
		s, err := registry.Explain(ctx, ref)
		if err != nil {
			if known, ok := errors.AsType[*triggers.Error](err); ok && known.Fault == triggers.Denied {
				err = denied(ref, err)
			}
			return nil, errors.New(strings.Join(append([]string{err.Error()}, unset...), "; "))
		}
		e := Describe(s)
		for _, note := range unset {
			e.Reasons = append(e.Reasons, note+".")
		}
		return e, nil
	}
}

// Remote asks a running server.
func Remote(conn grpc.ClientConnInterface) Asker {
	const callTimeout, largestReply = 10 * time.Second, 64 << 20
	client := pb.NewExplainServiceClient(conn)
	return func(ctx context.Context, ref triggers.Ref) (*pb.Explanation, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		request := &pb.ExplainRequest{Namespace: ref.Namespace, Name: ref.Name, Metadata: ref.Metadata}
		response, err := client.Explain(ctx, request, grpc.MaxCallRecvMsgSize(largestReply))
		if err != nil {
			return nil, errors.New(status.Convert(err).Message())
		}
		if response.GetExplanation() == nil {
			return nil, errors.New("the server sent no explanation")
		}
		return response.GetExplanation(), nil
	}
}

// denied puts a refusal in terms of this command, which has none of a server's flags for Kubernetes.
func denied(ref triggers.Ref, err error) error {
	for _, key := range []string{"triggerAuthentication", "clusterTriggerAuthentication"} {
		if ref.Metadata[key] != "" {
			return fmt.Errorf("%s: only a running server reads that; ask it with --server", key)
		}
	}
	return fmt.Errorf("%w; ask that server with --server", err)
}
