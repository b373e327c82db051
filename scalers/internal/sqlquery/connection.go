package sqlquery

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A connection is a session in the pool. Its methods guard against a driver's panic,
// which a malformed reply can cause.
type connection struct {
	Session
	meter   *meter
	began   time.Time
	runs    int
	lastRun time.Time
	retired bool // it is closed when its run ends
}

func connect(ctx context.Context, database Database) (*connection, error) {
	conn := &connection{meter: &meter{}, began: time.Now(), lastRun: time.Now()}
	var err error
	conn.Session, err = scalers.Guarded(func() (Session, error) { return database.Login(ctx, conn.meter.dial) })
	if tooLarge := conn.meter.reset(); err != nil {
		conn.meter.close()
		return nil, cmp.Or(tooLarge, err)
	}
	return conn, nil
}

func (c *connection) run(ctx context.Context, queries []Query) (results []Result, err error) {
	c.runs++
	results, err = scalers.Guarded(func() ([]Result, error) { return c.Run(ctx, queries) })
	return results, cmp.Or(c.meter.reset(), err)
}

// mayBeStale reports whether the server may have closed the session while it was idle,
// so that a query which failed with err deserves another.
func (c *connection) mayBeStale(err error) bool {
	return !errors.Is(err, ErrTooLarge) && (c.runs > 1 || time.Since(c.began) > scalers.LoginTimeout)
}

func (c *connection) close() {
	defer c.meter.close()
	_ = scalers.Guard(func() error { // no read waits for the outcome
		c.Close()
		return nil
	})
}
