package sql

import (
	"maps"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

type (
	scenario  = func(*testing.T, *database)
	scenarios map[string]scenario
)

// run runs the scenarios side by side, whatever -parallel says, as they mostly wait.
func (all scenarios) run(t *testing.T, d *database) {
	var running sync.WaitGroup
	for name, scenario := range all {
		running.Go(func() { t.Run(name, func(t *testing.T) { scenario(t, d) }) })
	}
	running.Wait()
}

func TestSQL(t *testing.T) {
	server := harness.Serve(t)
	var cluster *harness.Cluster
	if !harness.Oldest() { // the oldest KEDA has tests of its own
		cluster = harness.StartCluster(t)
	}
	for name, kind := range map[string]struct {
		start func(*testing.T) *database
		own   scenarios
	}{
		"PostgreSQL": {startPostgreSQL, scenarios{
			"own": postgresOwn, "TLS": postgresTLS, "Airflow": airflow, "settings": settingsDoNotLast,
			"silent host": silentHost, "six seconds": sixSeconds,
			"150 at 500ms":               distant(150, 500*time.Millisecond, 0),
			"PgBouncer statement mode":   pgBouncer("statement"),
			"PgBouncer transaction mode": pgBouncer("transaction"),
			"PgBouncer refusals":         pgBouncerRefusals,
		}},
		"MySQL": {startMySQL, scenarios{
			"own": mysqlOwn, "TLS": mysqlTLS, "stopped waits": stoppedWaits, "six seconds": sixSeconds,
			"150 at 500ms in turn": distant(150, 500*time.Millisecond, harness.PollInterval),
			"30 at 500ms":          distant(30, 500*time.Millisecond, 0),
		}},
		"MariaDB": {startMariaDB, scenarios{"own": mysqlOwn, "TLS": mysqlTLS, "stopped waits": stoppedWaits}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := kind.start(t)
			d.client = harness.Dial(t, server.Addr)
			all := scenarios{
				"conformance": conformance, "results": results, "read only": readOnly, "deadline": deadline, "one pool": onePool,
				"connection limit": connectionLimit,
			}
			if name != "MariaDB" || harness.Oldest() { // MySQL has the same client, and make e2e is short of time
				all["locked table"] = lockedTable
				all["150 at 150ms"] = distant(150, 150*time.Millisecond, 0)
				all["30 at 400ms"] = distant(30, 400*time.Millisecond, 0)
			}
			if name != "MariaDB" && cluster != nil {
				all["KEDA"] = func(t *testing.T, d *database) { throughKEDA(t, d, server, cluster) }
			}
			maps.Copy(all, kind.own)
			if d.plain {
				delete(all, "TLS")
			}
			all.run(t, d)
			t.Run("restart", func(t *testing.T) { restart(t, d) })
		})
	}
}

func throughKEDA(t *testing.T, d *database, server *harness.Server, cluster *harness.Cluster) {
	table := d.newTable(t)
	metadata := d.keys("SELECT sum(n) FROM "+table, keys{"scalerType": d.scaler.Type(), "passwordFromEnv": "PASSWORD"})
	delete(metadata, "password")
	workload := cluster.Deploy(t, harness.Workload{
		Triggers: []harness.Trigger{server.Trigger("external", metadata)},
		Env:      map[string]string{"PASSWORD": Password},
	})
	workload.WaitCondition(t, "Active", "False")
	d.insert(t, table, 10, 20)
	workload.WaitReplicas(t, 3)
	d.exec(t, "DELETE FROM %s", table)
	workload.WaitReplicas(t, 0)
}

// onePool shows that triggers which take turns need one connection.
func onePool(t *testing.T, d *database) {
	table := d.newTable(t)
	d.insert(t, table, 1)
	for _, ref := range d.triggers(table, 50, d.addUser(t, "pooled")) {
		d.client.AwaitValue(t, ref, 1)
	}
	require.Contains(t, []int{1, 2, 3, 4}, d.count(t, d.sessions, "pooled"))
}

func restart(t *testing.T, d *database) {
	probe := d.probe(t, "SELECT 7")
	probe.MustRead()
	require.NoError(t, d.admin.Close())
	d.Signal(syscall.SIGINT) // PostgreSQL would otherwise wait for its clients
	_ = d.Stop()             // the exit status says nothing about our code
	_, err := probe.Read()
	require.Error(t, err)
	d.Restart(t)
	d.Await(t, "an answer from the same client", func() error {
		answer, err := probe.Read()
		if err == nil {
			require.InDelta(t, 7, answer.Value, 0)
		}
		return err
	})
}
