package mysql

import (
	"context"
	"log/slog"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
)

func (c connection) Connect(ctx context.Context, log *slog.Logger) (scalers.Client, error) {
	config, err := c.driverConfig()
	if err != nil {
		return nil, err
	}
	config.Logger = slog.NewLogLogger(log.Handler(), slog.LevelDebug)
	login := func(ctx context.Context, dial sqlquery.Dial) (sqlquery.Session, error) {
		return openSession(ctx, config.Clone(), dial)
	}
	return sqlquery.Open(ctx, sqlquery.Database{Pool: c.Pool, Login: login})
}
