package triggers

import (
	"errors"
	"time"
)

// Limits bounds what callers can make the server hold. Its tags make it flags.
type Limits struct {
	MaxMetadataBytes      int           `default:"131072" help:"The most metadata in one trigger."`
	MaxTotalMetadataBytes int           `default:"268435456" help:"The most metadata in all triggers together."`
	MaxTriggers           int           `default:"30000" help:"The most triggers."`
	MaxStreams            int           `default:"40000" help:"The most open activity streams. KEDA opens one for each external-push trigger."`
	MaxConnections        int           `default:"2000" help:"The most distinct broker addresses and logins."`
	NamespacePercent      int           `default:"50" help:"The share of each total that one namespace may use."`
	IdleTimeout           time.Duration `default:"90s" help:"Stop reading a trigger, and close its sockets, once KEDA has not asked about it for this long. One that KEDA polls less often is kept longer."`
	ForgetAfter           time.Duration `default:"24h" help:"How long after that its state is kept, in case KEDA asks again."`
}

func (l Limits) check() error {
	if min(l.MaxMetadataBytes, l.MaxTotalMetadataBytes, l.MaxTriggers, l.MaxStreams, l.MaxConnections) < 1 {
		return errors.New("every --max flag must be above 0")
	}
	if l.NamespacePercent < 1 || l.NamespacePercent > 100 {
		return errors.New("--namespace-percent must be from 1 to 100")
	}
	if l.IdleTimeout < 10*time.Millisecond {
		return errors.New("--idle-timeout must be at least 10ms")
	}
	return nil
}
