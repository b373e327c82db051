package sql

import (
	"fmt"
	"maps"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

type scenarios = map[string]func(*testing.T, *database)

func TestSQL(t *testing.T) {
	server, cluster := harness.Serve(t), harness.StartCluster(t)
	for name, kind := range map[string]struct {
		start func(*testing.T) *database
		own   scenarios
	}{
		"PostgreSQL": {startPostgreSQL, scenarios{"own": postgresOwn, "TLS": postgresTLS, "Airflow": airflow}},
		"MySQL":      {startMySQL, scenarios{"own": mysqlOwn, "TLS": mysqlTLS}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := kind.start(t)
			all := scenarios{
				"conformance": conformance, "results": results, "read only": readOnly, "deadline": deadline,
				"one pool": func(t *testing.T, d *database) { onePool(t, d, server) },
				"KEDA":     func(t *testing.T, d *database) { throughKEDA(t, d, server, cluster) },
			}
			maps.Copy(all, kind.own)
			t.Run("running", func(t *testing.T) {
				for name, scenario := range all {
					t.Run(name, func(t *testing.T) {
						t.Parallel()
						scenario(t, d)
					})
				}
			})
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

func onePool(t *testing.T, d *database, server *harness.Server) {
	client, user := harness.Dial(t, server.Addr), d.addUser(t, "pooled")
	user["scalerType"] = d.scaler.Type()
	t.Run("50 triggers", func(t *testing.T) {
		for i := range 50 {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				client.AwaitValue(t, harness.Ref(fmt.Sprint("pooled-", i), d.keys(fmt.Sprint("SELECT ", i), user)), float64(i))
			})
		}
	})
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
