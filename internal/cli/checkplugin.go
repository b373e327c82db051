package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/internal/plugins"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
)

type checkPluginCommand struct {
	plugins.Endpoint `embed:""`
	Key              map[string]string `mapsep:"none" placeholder:"NAME=VALUE" help:"A key of a trigger that the plugin can read. May be repeated."`
	BadKey           map[string]string `mapsep:"none" placeholder:"NAME=VALUE" help:"A change to those keys that must make the read fail, such as a closed port."`
}

func (c checkPluginCommand) Run(ctx context.Context, streams Console) error {
	if err := c.Check(); err != nil {
		return err
	}
	broken := 0
	plugins.Trial{Endpoint: c.Endpoint, Good: c.Key, Bad: c.BadKey, Reserved: triggers.ServerKeys()}.Run(ctx, func(v plugins.Verdict) {
		state, detail := "ok", v.Unchecked
		if v.Broken != nil {
			state, detail, broken = "BROKEN", v.Broken.Error(), broken+1
		} else if detail != "" {
			state = "unchecked"
		}
		fmt.Fprintf(streams.Out, "%-10s %s\n", state, v.Rule)
		for line := range strings.Lines(detail) {
			fmt.Fprintf(streams.Out, "%13s%s\n", "", explain.Printable(strings.TrimSpace(line)))
		}
	})
	if broken > 0 {
		return fmt.Errorf("the plugin breaks %d of the rules", broken)
	}
	return nil
}
