package redis

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func TestLogins(t *testing.T) {
	t.Parallel()
	ca, tlsPort := harness.NewCA(t), harness.Port(t)
	own, client := ca.Issue(t, "redis"), ca.Issue(t, "scaler")
	server := Start(t, Release(), fmt.Sprint("tls-port ", tlsPort), "tls-cert-file "+own.CertFile, "tls-key-file "+own.KeyFile, "tls-ca-cert-file "+ca.CertFile)
	g := singleTarget(server)
	user := func(name, rules string) keys {
		args := []any{"ACL", "SETUSER", name, "on"}
		if harness.Oldest() {
			rules = strings.ReplaceAll(rules, "%R~", "~") // read-only keys came in Redis 7
		}
		for rule := range strings.FieldsSeq(rules) {
			args = append(args, rule)
		}
		g.do(t, args...)
		return keys{"username": name, "password": "pw"}
	}
	g.do(t, "RPUSH", "jobs", 1, 2, 3)
	g.do(t, "SADD", "set", 1, 2)
	stream := g.newStream(t, 1000)
	g.take(t, stream, 1000, true)

	t.Run("one command on one key is enough", func(t *testing.T) {
		lister := user("lister", ">pw %R~jobs +llen")
		assert.Equal(t, 3, g.backlog(t, list("jobs"), lister))
		assert.Equal(t, 2, g.backlog(t, list("set"), user("setter", ">pw %R~set +type +scard")))
		for _, source := range []keys{list("set"), group(stream)} {
			_, err := g.probe(t, source, lister).Read()
			require.ErrorContains(t, err, "NOPERM")
			require.NotErrorIs(t, err, scalers.ErrLogin)
		}
	})
	t.Run("a read-only user can do it all", func(t *testing.T) {
		reader := user("reader", ">pw %R~* +@read -@dangerous")
		assert.Zero(t, g.backlog(t, group(stream), reader))
		assert.Zero(t, g.backlog(t, list("none"), reader, keys{"queueFormat": "celery"}))
		assert.Zero(t, g.backlog(t, list("none"), reader, keys{"queueFormat": "bullmq"}))
	})
	t.Run("a stream needs only XINFO and XRANGE", func(t *testing.T) {
		trimmed := g.newStream(t, 30)
		g.take(t, trimmed, 10, false)
		g.do(t, "XTRIM", trimmed, "MAXLEN", 25)
		assert.Equal(t, 25, g.backlog(t, group(trimmed), user("streamer", ">pw %R~* +xinfo +xrange")))
	})
	t.Run("a user without a password", func(t *testing.T) {
		assert.Equal(t, 3, g.backlog(t, list("jobs"), user("open", "nopass ~* +llen"), keys{"password": ""}))
		for _, login := range []keys{{"password": ""}, {"username": "nobody", "password": ""}} {
			_, err := g.probe(t, list("jobs"), login).Read()
			assert.ErrorIs(t, err, scalers.ErrLogin)
		}
	})
	t.Run("another database", func(t *testing.T) {
		g.do(t, "COPY", "set", "jobs", "DB", 3)
		assert.Equal(t, 2, g.backlog(t, list("jobs"), keys{"databaseIndex": "3"}))
		_, err := g.probe(t, list("jobs"), keys{"databaseIndex": "99"}).Read()
		assert.ErrorContains(t, err, "out of range")
	})
	t.Run("mutual TLS", func(t *testing.T) {
		mutual := keys{"address": fmt.Sprint("127.0.0.1:", tlsPort), "tls": "enable", "ca": ca.CertPEM, "cert": client.CertPEM, "key": client.KeyPEM}
		assert.Equal(t, 3, g.backlog(t, list("jobs"), mutual))
		assert.Equal(t, 3, g.backlog(t, list("jobs"), mutual, keys{"ca": "", "tlsSkipVerify": "true"}))
		for _, fault := range []keys{{"ca": harness.NewCA(t).CertPEM}, {"cert": "", "key": ""}, {"tls": "disable"}} {
			_, err := g.probe(t, list("jobs"), mutual, fault).Read()
			assert.Error(t, err)
		}
	})
	t.Run("a stream wakes with or without XREAD", func(t *testing.T) {
		keda := harness.Dial(t, harness.Serve(t).Addr)
		for i, rules := range []string{"+xinfo +xread", "+xinfo"} {
			name := g.newStream(t, 0)
			activity := keda.IdleStream(t.Context(), t, harness.Ref(name, g.metadata(g.keys(group(name), user(fmt.Sprint("waker", i), ">pw %R~* "+rules)))))
			server.AwaitReply(t, "cmd=xread", "CLIENT", "LIST")
			g.add(t, name, 1, 1)
			harness.AwaitWake(t, activity)
			g.take(t, name, 1, true)
		}
	})
}
