package survey

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	agentv1 "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/agent/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
)

const (
	// An agent gets agentTimeout, which leaves time to turn to the model, or
	// agentRetryTimeout if its last call failed.
	agentTimeout      = 6 * time.Second
	agentRetryTimeout = time.Second
	// mostLogBytes is more than any log holds, and small enough to add up safely.
	mostLogBytes = 1 << 46
)

// Agents says how to reach a cluster's page-cache agents.
type Agents struct {
	// Address returns that of a broker's agent, or "" if it has none. It is nil if no agents are used.
	Address func(id int32, brokerAddress string) string
	TLS     scalers.TLS
}

type agentClients struct {
	Agents

	mu       sync.Mutex
	byBroker map[int32]*agentClient
}

// An agentClient is used by one survey at a time.
type agentClient struct {
	address string
	conn    *grpc.ClientConn
	failed  bool
}

// keep makes the clients match a list of brokers. They connect on first use.
func (a *agentClients) keep(brokers map[int32]*cluster.Broker) {
	if a.Address == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, l := range a.byBroker {
		if b := brokers[id]; b == nil || a.Address(id, b.Address) != l.address {
			if l.conn != nil {
				_ = l.conn.Close() // fails only if closed already
			}
			delete(a.byBroker, id)
		}
	}
	for id, b := range brokers {
		if address := a.Address(id, b.Address); address != "" && a.byBroker[id] == nil {
			a.byBroker[id] = &agentClient{address: address}
		}
	}
}

// report asks a broker's agent. It returns neither sizes nor an error if the
// connection uses no agents.
func (a *agentClients) report(ctx context.Context, id int32, clusterID string) (pagecache.Report, error) {
	if a.Address == nil {
		return pagecache.Report{}, nil
	}
	l, err := a.client(id)
	if err != nil {
		return pagecache.Report{}, err
	}
	timeout := agentTimeout
	if l.failed {
		timeout = agentRetryTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := agentv1.NewAgentServiceClient(l.conn).GetResidency(ctx, &agentv1.GetResidencyRequest{})
	var report pagecache.Report
	switch l.failed = err != nil; {
	case err != nil:
		err = fmt.Errorf("gave no report: %.300s", status.Convert(err).Message())
	case reply.GetBrokerId() != id:
		err = fmt.Errorf("watches broker %d", reply.GetBrokerId())
	case reply.GetClusterId() != "" && clusterID != "" && reply.GetClusterId() != clusterID:
		err = errors.New("watches a broker of another cluster")
	default:
		report, err = agentReport(reply, time.Now())
	}
	if err != nil {
		return pagecache.Report{}, fmt.Errorf("the agent for broker %d at %s %w", id, l.address, err)
	}
	return report, nil
}

func (a *agentClients) client(id int32) (*agentClient, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	l := a.byBroker[id]
	if l == nil {
		return nil, fmt.Errorf("pageCacheAgent lists no agent for broker %d", id)
	} else if l.conn != nil {
		return l, nil
	}
	security := insecure.NewCredentials()
	if config, err := a.TLS.Config(false); err != nil {
		return nil, err
	} else if config != nil {
		security = credentials.NewTLS(config)
	}
	retries := backoff.DefaultConfig
	retries.MaxDelay = surveyBase
	var err error
	l.conn, err = grpc.NewClient("passthrough:///"+l.address,
		grpc.WithTransportCredentials(security),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return scalers.Dial(ctx, "tcp", l.address) }),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retries, MinConnectTimeout: scalers.DefaultTimeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(scalers.MaxReplyBytes)),
	)
	return l, err
}

// agentReport checks a reply that arrived at a time, and puts it in the model's terms.
func agentReport(reply *agentv1.GetResidencyResponse, arrived time.Time) (pagecache.Report, error) {
	age := max(reply.GetAge().AsDuration(), 0)
	if age > pagecache.MaxAge {
		return pagecache.Report{}, fmt.Errorf("gave a scan that is %v old", age.Round(time.Second))
	}
	logs := reply.GetLogs()
	kernel := &pagecache.Kernel{Free: max(reply.GetFreeBytes(), 0), Logs: make(map[pagecache.Partition]pagecache.Residency, len(logs))}
	report := pagecache.Report{Broker: reply.GetBrokerId(), At: arrived.Add(-age), Sizes: make(map[pagecache.Partition]int64, len(logs)), Kernel: kernel}
	for _, log := range logs {
		residency := pagecache.Residency{Cached: log.GetCachedBytes(), ColdFrom: log.ColdFrom}
		sound := 0 <= residency.Cached && residency.Cached <= log.GetSizeBytes() && log.GetSizeBytes() <= mostLogBytes
		var reached int64
		for _, c := range log.GetCold() {
			from, to := c.GetFirstOffset(), c.GetEndOffset()
			sound = sound && reached <= from && from < to && 0 <= c.GetRecords() && c.GetRecords() <= to-from && c.GetBytes() >= 0
			residency.Cold = append(residency.Cold, pagecache.Range{From: from, To: to, Records: float64(c.GetRecords()), Bytes: float64(c.GetBytes())})
			reached = to
		}
		if !sound || log.ColdFrom != nil && log.GetColdFrom() < 0 {
			return pagecache.Report{}, fmt.Errorf("gave impossible figures for %.250q", log.GetTopic())
		}
		p := pagecache.Partition{Topic: log.GetTopic(), ID: log.GetPartition()}
		report.Sizes[p], kernel.Logs[p] = log.GetSizeBytes(), residency
	}
	return report, nil
}
