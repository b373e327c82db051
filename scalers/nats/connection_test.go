package nats

import (
	"crypto/tls"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/internal/testcert"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

func parse(more keys) (scalers.Parsed, error) {
	all := keys{"natsServers": "nats", "stream": "s", "consumer": "c"}
	maps.Copy(all, more)
	return Scalers()[0].Parse(scalers.Input{Metadata: all})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAddressesTakeOneForm(t *testing.T) {
	for text, want := range map[string]string{
		"nats":                      "nats://nats:4222",
		" B:1 , nats://a:2/ ,b:1,":  "nats://a:2,nats://b:1",
		"10.0.0.5:6222":             "nats://10.0.0.5:6222",
		"[::1],tls://[fd00::5]:443": "nats://[::1]:4222,tls://[fd00::5]:443",
	} {
		assert.Equal(t, want, must(parse(keys{"natsServers": text})).Connection.(connection).Servers)
	}
	assert.Equal(t, must(parse(keys{"username": "u", "password": "p@ss"})).Connection,
		must(parse(keys{"natsServers": "nats://u:p%40ss@nats"})).Connection)
}

func TestWrongKeysAreNamed(t *testing.T) {
	for _, c := range []struct {
		keys keys
		want string
	}{
		{keys{"natsServers": "", "natsServerMonitoringEndpoint": "nats:8222"}, "set natsServers"},
		{keys{"natsClientPort": "4222"}, "conflicts with natsServers"},
		{keys{"useHttps": "true"}, "set tls"},
		{keys{"lagTreshold": "5"}, "lagThreshold"},
		{keys{"lagThreshold": "0"}, "above 0"},
		{keys{"stream": "a.b"}, "stream: "},
		{keys{"consumer": "*"}, "consumer: "},
		{keys{"consumer": "c 1\r\nPUB x 0"}, "consumer: "},
		{keys{"domain": "API.STREAM.DELETE"}, "domain: "},
		{keys{"stream": strings.Repeat("s", 256)}, "longer than"},
		{keys{"inboxPrefix": "a.>"}, "inboxPrefix: "},
		{keys{"natsServers": ","}, "from 1 to"},
		{keys{"natsServers": "fd00::5"}, "item 1 is not"},
		{keys{"natsServers": "a,b:70000"}, "item 2 has a port"},
		{keys{"natsServers": "http://nats:8222"}, "nats:// or tls://"},
		{keys{"natsServers": "nats://u:hunter2%zz@nats"}, "item 1 is not"},
		{keys{"natsServers": "nats://u:hunter2@nats", "password": "other"}, "differs"},
		{keys{"natsServers": "tls://nats", "tls": "disable"}, "tls: "},
		{keys{"username": "u"}, "both or neither"},
		{keys{"token": "hunter2", "username": "u", "password": "hunter2"}, "token: "},
		{keys{"nkey": "/etc/nats/hunter2.nk"}, "not a path"},
		{keys{"credentials": "/etc/nats/hunter2.creds"}, "not a path"},
	} {
		_, err := parse(c.keys)
		require.ErrorContains(t, err, c.want, c.keys)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzServers(f *testing.F) {
	f.Add("nats://u:p@a:1, [::1],tls://t@b")
	f.Fuzz(func(t *testing.T, text string) {
		c := connection{Servers: text}
		if c.tidyServers() != nil {
			return
		}
		again := c
		require.NoError(t, again.tidyServers())
		require.Equal(t, c, again)
		require.NotContains(t, c.Servers, "@")
	})
}

// logsIn checks that the login reads the queue, or is refused.
func logsIn(t *testing.T, q *queue, login keys, want bool) {
	t.Helper()
	if want {
		awaitValue(t, q.probe(t, login), 1)
		return
	}
	_, err := q.probe(t, login).Read()
	assert.ErrorIs(t, err, scalers.ErrLogin)
}

func TestPasswordsSeedsAndAccounts(t *testing.T) {
	t.Parallel()
	user := must(nkeys.CreateUser())
	q := startBroker(t, fmt.Sprintf(`accounts { SHOP { jetstream: enabled, users: [
		{ user: app, password: "p w " }
		{ nkey: %s }
		{ user: narrow, password: pw, permissions: { publish: "$JS.API.CONSUMER.INFO.*.workers", subscribe: "_SCALER.>" } }
	] } }`, must(user.PublicKey())), nats.UserInfo("app", "p w ")).newQueue(t)
	q.publish(t, "work", 1)

	app := keys{"username": "app", "password": "p w "}
	logsIn(t, q, app, true)
	logsIn(t, q, keys{"natsServers": "nats://app:p%20w%20@" + q.address}, true)
	logsIn(t, q, keys{"username": "app", "password": "p w"}, false)
	logsIn(t, q, nil, false)
	logsIn(t, q, keys{"nkey": " " + string(must(user.Seed())) + "\r\n"}, true)
	logsIn(t, q, keys{"nkey": string(must(must(nkeys.CreateUser()).Seed()))}, false)

	awaitValue(t, q.probe(t, app, keys{"account": "SHOP"}), 1)
	_, err := q.probe(t, app, keys{"account": "$G"}).Read()
	require.ErrorContains(t, err, `belongs to "SHOP"`)

	narrow := keys{"username": "narrow", "password": "pw"}
	_, err = q.probe(t, narrow).Read()
	require.ErrorContains(t, err, "inboxPrefix")
	narrow["inboxPrefix"] = "_SCALER"
	p := q.probe(t, narrow)
	awaitValue(t, p, 1)
	_, err = clientOf(t, p).Read(t.Context(), &source{stream: q.name, consumer: "private"})
	require.ErrorIs(t, err, nats.ErrPermissionViolation)
	require.NotErrorIs(t, err, scalers.ErrLogin)
	awaitValue(t, p, 1)
}

func TestTheGlobalAccount(t *testing.T) {
	t.Parallel()
	q := startBroker(t, `no_auth_user: admin, authorization { users: [
		{ user: admin, password: pw }
		{ user: narrow, password: pw, permissions: { publish: ["$JS.API.CONSUMER.INFO.>", "$SYS.REQ.USER.INFO"], subscribe: "_INBOX.>" } }
	] }`).newQueue(t)
	q.publish(t, "work", 3)
	assert.Empty(t, awaitValue(t, q.probe(t, keys{"account": "$G"}), 3).Sample.Notes)
	_, err := q.probe(t, keys{"account": "SHOP"}).Read()
	require.ErrorContains(t, err, `belongs to "$G"`)

	notes := awaitValue(t, q.probe(t, keys{"account": "$G", "username": "narrow", "password": "pw"}), 3).Sample.Notes
	assert.Equal(t, oldServer(), strings.Contains(strings.Join(notes, " "), accountStats))
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	operator, system, account := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount())
	systemID, accountID := must(system.PublicKey()), must(account.PublicKey())
	claims := jwt.NewAccountClaims(accountID)
	claims.Name, claims.Limits.MemoryStorage = "SHOP", -1
	credentials := func(issuer nkeys.KeyPair) string {
		user := must(nkeys.CreateUser())
		return string(must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(issuer)), must(user.Seed()))))
	}
	good := credentials(account)
	q := startBroker(t, fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %s: %q, %s: %q }",
		must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator)), systemID,
		systemID, must(jwt.NewAccountClaims(systemID).Encode(operator)), accountID, must(claims.Encode(operator)),
	), nats.UserCredentialBytes([]byte(good))).newQueue(t)
	q.publish(t, "work", 1)

	for _, text := range []string{
		good, strings.TrimSpace(good), "\uFEFF" + strings.ReplaceAll(good, "\n", "\r\n"), strings.ReplaceAll(good, "\n", " \n  "),
	} {
		logsIn(t, q, keys{"credentials": text}, true)
	}
	logsIn(t, q, keys{"credentials": good, "account": "SHOP", "accountID": accountID}, true)
	logsIn(t, q, keys{"credentials": credentials(must(nkeys.CreateAccount()))}, false)
}

func TestARevokedPasswordEndsTheLinkAndIsThenRefused(t *testing.T) {
	t.Parallel()
	q := startBroker(t, `authorization { user: app, password: old }`, nats.UserInfo("app", "old"), nats.NoReconnect(), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})).newQueue(t)
	p := q.probe(t, keys{"username": "app", "password": "old"})
	awaitValue(t, p, 0)
	file := filepath.Join(filepath.Dir(q.StoreDir()), "nats.conf")
	require.NoError(t, os.WriteFile(file, []byte(strings.Replace(string(must(os.ReadFile(file))), "old", "new", 1)), 0o600))
	require.NoError(t, q.Reload())
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := p.Read()
		assert.ErrorIs(c, err, scalers.ErrDisconnected)
	}, patience, tick)
	logsIn(t, q, keys{"username": "app", "password": "old"}, false)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	ca, dir := testcert.NewCA(t), t.TempDir()
	pair := ca.Issue(t, "nats")
	caFile, _ := ca.Write(t, dir, "ca")
	certFile, keyFile := pair.Write(t, dir, "nats")

	for first, setting := range map[bool]string{false: "", true: ", handshake_first: true"} {
		if first && oldServer() {
			continue // it came in 2.10
		}
		options := []nats.Option{nats.Secure(&tls.Config{RootCAs: ca.Pool()}), nats.ClientCert(certFile, keyFile)}
		if first {
			options = append(options, nats.TLSHandshakeFirst())
		}
		q := startBroker(t, fmt.Sprintf(`tls { cert_file: %q, key_file: %q, ca_file: %q, verify: true%s }`,
			certFile, keyFile, caFile, setting), options...).newQueue(t)
		q.publish(t, "work", 1)
		mutual := keys{"tls": "enable", "tlsHandshakeFirst": fmt.Sprint(first), "cert": pair.CertPEM, "key": pair.KeyPEM}
		awaitValue(t, q.probe(t, mutual, keys{"ca": ca.CertPEM}), 1)
		awaitValue(t, q.probe(t, mutual, keys{"ca": ca.CertPEM, "tls": "", "natsServers": q.ClientURL()}), 1)
		awaitValue(t, q.probe(t, mutual, keys{"tlsSkipVerify": "true"}), 1)
		_, err := q.probe(t, mutual, keys{"ca": testcert.NewCA(t).CertPEM}).Read()
		require.ErrorContains(t, err, "certificate")
		_, err = q.probe(t, mutual, keys{"ca": ca.CertPEM, "cert": "", "key": ""}).Read()
		require.Error(t, err)
	}

	_, err := startBroker(t, "").newQueue(t).probe(t, keys{"tls": "enable"}).Read()
	require.ErrorContains(t, err, "does not offer TLS")
}
