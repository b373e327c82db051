package sql

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
)

func conformance(t *testing.T, d *database) {
	patient := keys{"timeout": "1m"}
	newQueue := func(t *testing.T, link keys) scalertest.Queue {
		table := d.newTable(t)
		return scalertest.Queue{
			Keys: d.keys("SELECT count(*) FROM "+table, patient, link),
			Add:  func(t *testing.T, n int) { d.insert(t, table, slices.Repeat([]int{1}, n)...) },
		}
	}
	locked := d.newTable(t)
	t.Cleanup(d.lockTable(t, locked))
	scalertest.Run(t, scalertest.Harness{
		Scaler:   d.scaler,
		NewQueue: func(t *testing.T) scalertest.Queue { return newQueue(t, nil) },
		Distant: func(t *testing.T, relay func(string) string) scalertest.Queue {
			return newQueue(t, d.through(relay(d.addr())))
		},
		Slow:     func(*testing.T) keys { return d.keys("SELECT count(*) FROM " + locked + " -- " + rand.Text()) },
		Flood:    func(t *testing.T) keys { return d.keys(d.huge(t), patient) },
		Missing:  func(*testing.T) keys { return d.keys("SELECT count(*) FROM missing", patient) },
		At:       d.at,
		BadLogin: func(*testing.T) keys { return d.keys("SELECT 1", patient, keys{"password": "not-the-password"}) },
	})
}

// huge returns a query for a million rows of 10 kB.
func (d *database) huge(t *testing.T) string {
	table := d.newTable(t)
	d.exec(t, "INSERT INTO %s VALUES (1)"+strings.Repeat(", (1)", 999), table)
	return fmt.Sprintf("SELECT repeat('1', 10000) FROM %s a, %[1]s b", table)
}

func (d *database) wantValue(t *testing.T, want float64, query string, replaced ...keys) {
	t.Helper()
	answer, err := d.probe(t, query, replaced...).Read()
	require.NoError(t, err, query)
	assert.InDelta(t, want, answer.Value, 0, query)
	assert.Equal(t, want > 0, answer.Active, query)
}

func (d *database) wantError(t *testing.T, want, query string, replaced ...keys) (message string) {
	t.Helper()
	_, err := d.probe(t, query, replaced...).Read()
	require.ErrorContains(t, err, want, query)
	return err.Error()
}

func results(t *testing.T, d *database) {
	empty, full := d.newTable(t), d.newTable(t)
	d.insert(t, full, 3, 900)
	d.wantValue(t, 0, "SELECT sum(n) FROM "+empty)
	d.wantValue(t, 0, "SELECT count(*) FROM "+empty+" GROUP BY n")
	d.wantValue(t, 451.5, "-- the mean\r\n/* of all */ SELECT avg(n)\r\nFROM "+full+";")
	d.wantValue(t, 2, "SELECT length('?%') -- a comment at the end")
	d.wantValue(t, 1, "SELECT count(*) FROM "+full+" WHERE n = 3 AND 'é; ?' = 'é; ?' AND char_length('é;x') = 3; -- and; so on")
	d.wantError(t, "more than one row", "SELECT n FROM "+full)
	d.wantError(t, "2 columns", "SELECT 1, 2")
	d.wantError(t, "-5", "SELECT -5")
	d.wantError(t, "not a number", "SELECT 'many'")
	d.wantError(t, "over the limit of 1 MiB", "SELECT repeat('1', 2000000)")
	d.wantError(t, "over the limit of 1 MiB", d.huge(t))
}

// readOnly uses a login that may write.
func readOnly(t *testing.T, d *database) {
	table := d.newTable(t)
	d.insert(t, table, 1, 2)
	for _, query := range []string{
		"SELECT 1; COMMIT; DELETE FROM %s",
		"SELECT 1; DROP TABLE %s",
		"SELECT 1; SET SESSION TRANSACTION READ WRITE; DELETE FROM %s",
		"WITH gone AS (DELETE FROM %s RETURNING n) SELECT count(*) FROM gone",
		"WITH one AS (SELECT 1) DELETE FROM %s",
		"SELECT n FROM %s LIMIT 1 FOR UPDATE",
	} {
		_, err := d.probe(t, fmt.Sprintf(query, table)).Read()
		require.Error(t, err, query)
		require.Equal(t, 2, d.count(t, "SELECT count(*) FROM %s", table), query)
	}
}

// deadline checks that the database stops the query, and not only we our waiting.
func deadline(t *testing.T, d *database) {
	user := d.addUser(t, "sleeper")
	probe := d.probe(t, fmt.Sprintf(d.sleep, 3600)+" /* a; b */", user, keys{"timeout": "1s"})
	harness.Eventually(t, "the deadline", func() error {
		_, err := probe.Read()
		require.Error(t, err)
		if !strings.Contains(err.Error(), "stopped at its deadline") {
			return err
		}
		return nil
	})
	d.awaitNoQuery(t, "sleeper")
}
