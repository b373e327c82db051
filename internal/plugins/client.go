package plugins

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	pb "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/plugin/v1"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// requestBytes splits a batch well below the 4 MiB that gRPC servers take by default.
const requestBytes = 1 << 20

// A connection is the values of a plugin's connection keys.
type connection struct {
	Plugin uint64
	Keys   map[string]string
}

// Connect does no I/O, as all of a plugin's clients share its gRPC connection.
func (c connection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	p, ok := running.Load(c.Plugin)
	if !ok {
		return nil, errors.New("the plugin is no longer in the config file")
	}
	if err := checkText(c.Keys); err != nil {
		return nil, err
	}
	return &client{plugin: p.(*plugin), keys: c.Keys, waiters: waiters{}, unwatchable: kit.Backoff{First: kit.LongestPause}}, nil
}

// checkText refuses what protobuf cannot carry, which would fail a whole batch.
func checkText(keys map[string]string) error {
	for name, value := range keys {
		if !utf8.ValidString(value) {
			return scalers.KeyErrorf(name, "is not UTF-8 text, which a plugin needs")
		}
	}
	return nil
}

type client struct {
	*plugin
	keys map[string]string

	mu      sync.Mutex
	waiters waiters
	watch   *watch // nil while no stream is open
	// unwatchable holds off Watch after one that never began.
	unwatchable kit.Backoff
}

func (c *client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endWatch()
	return nil
}

func (c *client) Read(ctx context.Context, s scalers.Source) (scalers.Sample, error) {
	return scalers.ReadOne(ctx, c, s)
}

// ReadBatch implements scalers.Batcher.
func (c *client) ReadBatch(ctx context.Context, sources []scalers.Source, deliver func(int, scalers.Sample, error)) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for next := 0; next < len(sources); {
		first, request := next, &pb.ReadRequest{Connection: c.keys}
		for size := 0; next < len(sources) && size < requestBytes; next++ {
			s := sources[next].(*source)
			s.readAt.Store(time.Now().UnixNano())
			asked := &pb.Source{Keys: s.keys}
			request.Sources, size = append(request.Sources, asked), size+proto.Size(asked)
		}
		calls.Go(func() {
			answered := make([]bool, len(request.GetSources()))
			err := c.read(ctx, request, answered, func(i int, s scalers.Sample, err error) { deliver(first+i, s, err) })
			for i := range answered {
				if !answered[i] {
					deliver(first+i, scalers.Sample{}, err)
				}
			}
		})
	}
}

// read makes one call, and marks the sources that it delivers. Its error is for the others.
func (p *plugin) read(ctx context.Context, request *pb.ReadRequest, answered []bool, deliver func(int, scalers.Sample, error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.calls.Add(1)
	stream, err := p.api.Read(ctx, request)
	for err == nil {
		var reply *pb.ReadResponse
		reply, err = stream.Recv()
		for _, result := range reply.GetResults() {
			i := int(result.GetIndex())
			if i >= len(answered) {
				return p.errorf("gave a result for index %d, but was asked about %d sources", i, len(answered))
			} else if answered[i] {
				return p.errorf("gave two results for index %d", i)
			}
			sample, err := p.outcome(result)
			answered[i] = true
			deliver(i, sample, err)
		}
	}
	if !errors.Is(err, io.EOF) {
		return p.callError(err)
	} else if i := slices.Index(answered, false); i >= 0 {
		return p.errorf("ended its reply with no result for index %d", i)
	}
	return nil
}
