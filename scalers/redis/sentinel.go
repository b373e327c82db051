package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// masterAge is how long a sentinel's word holds. A deposed master goes on
// answering, with lists that no longer grow, so no error would warn us.
const masterAge = time.Second

// sentinel is the topology of one master, whose address sentinels know.
type sentinel struct {
	directory[string]
	data      *nodes
	addresses []string
}

func newSentinel(sentinels, data *nodes, addresses []string, master string) *sentinel {
	return &sentinel{data: data, addresses: addresses, directory: directory[string]{
		asking:  kit.Shared[*listing[string]]{StuckAfter: scalers.DefaultTimeout},
		servers: sentinels,
		args:    []any{"SENTINEL", "get-master-addr-by-name", master},
		parse: func(reply *command, _ string) (string, error) {
			host, hasHost := item[string](reply.value, 0)
			port, hasPort := item[string](reply.value, 1)
			if !hasHost || !hasPort {
				return "", fmt.Errorf("the sentinel knows no master named %.64q", master)
			}
			return net.JoinHostPort(host, port), nil
		},
	}}
}

func (s *sentinel) refresh(ctx context.Context) error {
	if !s.due(masterAge) {
		return nil
	}
	if err := s.update(ctx, s.addresses); err != nil {
		// What silenced every sentinel has probably ended the master's sockets too, and would cost the next read its time.
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.data.drop(func(string) bool { return true })
		}
		return fmt.Errorf("asking the sentinels for the master: %w", err)
	}
	s.data.drop(func(address string) bool { return address != s.locate("") })
	return nil
}

func (s *sentinel) recheck(ctx context.Context) error { return s.refresh(ctx) }

func (s *sentinel) locate(string) string {
	if latest := s.latest.Load(); latest != nil {
		return latest.value
	}
	return ""
}

func (s *sentinel) close() { s.servers.close() }
