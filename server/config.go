package server

import (
	"time"

	"github.com/alecthomas/kong"

	"github.com/backlog-scaler/backlog-scaler/internal/listen"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
)

type (
	// Security protects the gRPC port and the sentinel's.
	Security = listen.Security
	// Limits bounds what callers can make the server hold.
	Limits = triggers.Limits
)

// Config is the server's settings. Start from DefaultConfig. Its tags are the
// flags of `backlog-scaler serve`.
type Config struct {
	Listen            string        `default:"127.0.0.1:9090" placeholder:"ADDR" help:"The gRPC address that KEDA calls (default ${default})."`
	AdminListen       string        `default:"127.0.0.1:9091" placeholder:"ADDR" help:"The HTTP address for probes, metrics and the status page (default ${default})."`
	SentinelListen    string        `placeholder:"ADDR" help:"The address that sentinel triggers call, with the TLS of --listen, or off. The default is --listen with its port raised by 100, which is where migrate points them."`
	StatusPage        string        `default:"local" enum:"local,all,off" help:"Who may see the status page, which names every tenant's queues: local (loopback and port-forwards), all or off."`
	MaxTriggerMetrics int           `default:"1000" help:"The most triggers that get their own series in /metrics."`
	ShutdownDelay     time.Duration `default:"0s" help:"Keep serving for this long after turning unready, so that a Service can stop sending calls."`

	Security `embed:"" group:"TLS"`
	Access   `embed:"" group:"Credentials and Kubernetes"`
	Limits   `embed:"" group:"Limits"`
}

// DefaultConfig returns the settings of `backlog-scaler serve` without flags.
func DefaultConfig() Config {
	var config Config
	if err := kong.ApplyDefaults(&config); err != nil {
		panic(err) // the tags above are malformed
	}
	return config
}
