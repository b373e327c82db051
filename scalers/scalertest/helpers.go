package scalertest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/estimate"
	"github.com/backlog-scaler/backlog-scaler/internal/policy"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// patience bounds a wait that should end at once, on however slow a machine.
const patience = 30 * time.Second

// A Probe reads one trigger straight from its plugin, with no sharing or caching.
type Probe struct {
	Parsed scalers.Parsed
	client scalers.Client
	policy *policy.Policy
	t      testing.TB
}

// NewProbe parses keys, which must be right. It connects at the first read, and
// closes the client when the test ends.
func NewProbe(t testing.TB, scaler scalers.Scaler, keys map[string]string) *Probe {
	t.Helper()
	var settings policy.Settings
	parsed, err := scaler.Parse(scalers.Input{Metadata: keys}, &settings)
	require.NoError(t, err)
	decider, err := policy.New(settings, parsed.Trigger)
	require.NoError(t, err)
	p := &Probe{Parsed: parsed, policy: decider, t: t}
	t.Cleanup(p.close)
	return p
}

// Client returns the probe's client, and connects if need be.
func (p *Probe) Client(ctx context.Context) (scalers.Client, error) {
	if p.client == nil {
		client, err := p.Parsed.Connection.Connect(ctx, slog.New(slog.DiscardHandler))
		if err != nil {
			return nil, err
		}
		p.client = client
	}
	return p.client, nil
}

func (p *Probe) close() {
	if p.client != nil {
		_ = p.client.Close() // the broker may be gone by now
		p.client = nil
	}
}

// An Answer is what KEDA would be told about a sample, for the first metric.
type Answer struct {
	Sample   scalers.Sample
	Value    float64
	Active   bool
	Replicas int
}

// Read takes a new sample and puts it through the server's policy.
func (p *Probe) Read() (Answer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), max(p.Parsed.Timeout, scalers.DefaultTimeout))
	defer cancel()
	at := time.Now()
	sample, err := p.sample(ctx)
	if err != nil {
		return Answer{}, err
	}
	d := p.policy.Observe(estimate.Observation{At: at, Sample: sample})
	return Answer{Sample: sample, Value: d.Values[0], Active: d.Active, Replicas: d.Replicas}, nil
}

func (p *Probe) sample(ctx context.Context) (scalers.Sample, error) {
	client, err := p.Client(ctx)
	if err != nil {
		return scalers.Sample{}, err
	}
	return client.Read(ctx, p.Parsed.Source)
}

// MustRead is Read, and fails the test on an error.
func (p *Probe) MustRead() Answer {
	p.t.Helper()
	answer, err := p.Read()
	require.NoError(p.t, err)
	return answer
}
