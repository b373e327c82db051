package cli

import (
	"log/slog"

	"github.com/backlog-scaler/backlog-scaler/internal/connections"
	"github.com/backlog-scaler/backlog-scaler/internal/plugins"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// adminConfig is the flag that gives a command the server's config file.
type adminConfig struct {
	ConfigFile string `name:"config" placeholder:"FILE" help:"The server's config file, for its plugins and named connections."`
}

// open reads the file once, if there is one. stop lets go of its plugins.
func (c adminConfig) open(list []scalers.Scaler) (access triggers.Access, stop func(), err error) {
	log := slog.New(slog.DiscardHandler)
	listed := plugins.NewSet(triggers.ServerKeys(), log)
	if access.Plugins = listed; c.ConfigFile != "" {
		access.Connections, err = connections.Load(c.ConfigFile, list, listed.Update, log)
	}
	return access, func() { listed.Update(nil) }, err
}
