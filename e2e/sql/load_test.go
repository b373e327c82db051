package sql

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	pb "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

// poolSize is the default of maxConnections.
const poolSize = 16

// triggers returns n different queries that count a table's rows.
func (d *database) triggers(table string, n int, replaced ...keys) []*pb.ScaledObjectRef {
	return harness.Refs(table, n, func(i int) keys {
		return d.keys(fmt.Sprintf("SELECT count(*) FROM %s WHERE n < %d", table, i+2), append(replaced, keys{"scalerType": d.scaler.Type()})...)
	})
}

// through returns the keys of a link to address, with TLS if the server has it.
func (d *database) through(address string) keys {
	if d.plain {
		return keys{"port": portOf(address)}
	}
	return keys{"port": portOf(address), "tls": "enable", "ca": d.ca.CertPEM}
}

func (d *database) addr() string { return net.JoinHostPort("127.0.0.1", d.port) }

// distant asks about n triggers, spread over part of each interval, from roundTrip away.
func distant(n int, roundTrip, spread time.Duration) scenario {
	return func(t *testing.T, d *database) {
		table := d.newTable(t)
		d.insert(t, table, 1)
		name := fmt.Sprint("far_", n, "_", roundTrip)
		refs := d.triggers(table, n, d.addUser(t, name), d.through(scalertest.Relay(t, d.addr(), roundTrip)))
		d.client.Settles(t, refs, 1, spread)
		sessions := d.count(t, d.sessions, name)
		t.Logf("%d connections", sessions)
		require.LessOrEqual(t, sessions, poolSize)
	}
}

// lockTable keeps every query away from a table until unlock is called.
func (d *database) lockTable(t *testing.T, table string) (unlock func()) {
	conn, err := d.admin.Conn(t.Context())
	require.NoError(t, err)
	_, err = conn.ExecContext(t.Context(), "BEGIN")
	require.NoError(t, err)
	_, err = conn.ExecContext(t.Context(), fmt.Sprintf(d.lock, table))
	require.NoError(t, err)
	return func() {
		_, err := conn.ExecContext(context.Background(), d.unlock)
		require.NoError(t, err)
		require.NoError(t, conn.Close())
	}
}

// lockedTable puts one quick query beside 300 that wait for a lock.
func lockedTable(t *testing.T, d *database) { besideLock(t, d, d.addUser(t, "locked")) }

func besideLock(t *testing.T, d *database, login keys) {
	most, user := 0, login[d.userKey]
	d.client.AnswersBeside(t, harness.Neighbours{
		Round: func(int) ([]*pb.ScaledObjectRef, func() func()) {
			locked, free := d.newTable(t), d.newTable(t)
			d.insert(t, locked, 1)
			d.insert(t, free, 1)
			return append(d.triggers(locked, 300, login), d.triggers(free, 1, login)...), func() func() {
				unlock := d.lockTable(t, locked)
				return func() {
					defer unlock()
					d.awaitNoQuery(t, user)
				}
			}
		},
		Check: func() error {
			if most = max(most, d.count(t, d.sessions, user)); most > poolSize {
				return fmt.Errorf("%d connections", most)
			}
			return nil
		},
	})
	t.Logf("at most %d connections", most)
}

func (d *database) awaitNoQuery(t *testing.T, user string) {
	harness.Eventually(t, "the queries to end", func() error {
		if n := d.count(t, d.running, user); n > 0 {
			return fmt.Errorf("%d still run", n)
		}
		return nil
	})
}

// connectionLimit gives the user fewer connections than the pool would open.
func connectionLimit(t *testing.T, d *database) {
	user := d.addUser(t, "limited")
	d.exec(t, d.limit, "limited", 4)
	locked, free := d.newTable(t), d.newTable(t)
	d.insert(t, free, 1)
	defer d.lockTable(t, locked)()
	refs := append(d.triggers(locked, 30, user), d.triggers(free, 1, user)...)
	harness.Eventually(t, "an answer beside the locked table", func() error {
		return d.client.PollAll(t, refs, 1, time.Second, 0)[30].Err
	})
}

// sixSeconds sets a slow query up as the manual says, and polls it less often than the
// server's idle timeout.
func sixSeconds(t *testing.T, d *database) {
	client := harness.Dial(t, harness.Serve(t, "--idle-timeout", "4s").Addr)
	refs := harness.Refs("slow", 1, func(int) keys {
		return d.keys(fmt.Sprintf(d.sleep, 6), keys{"scalerType": d.scaler.Type(), "timeout": "20s", "sampleInterval": "18s"})
	})
	client.Settles(t, refs, 0, 0)
}
