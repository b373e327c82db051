// Package rabbitmq starts a real RabbitMQ for the end-to-end tests and benchmarks.
package rabbitmq

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/e2e/harness"
)

// The administrator, who may use every virtual host that the tests make.
const (
	User     = "admin"
	Password = "admin-secret"
)

// Broker is one running node, with plain and TLS listeners for both protocols.
type Broker struct {
	*harness.Process
	// Name is the node's name, as queues report their leader and members.
	Name string
	CA   *harness.CA
	// The listeners, each as host:port.
	AMQP, AMQPS, HTTP, HTTPS string

	prefix string
	env    []string
}

// Options changes a node from RabbitMQ's defaults.
type Options struct {
	// Config holds further lines of rabbitmq.conf.
	Config string
	// Interval replaces the 5 s between statistics, and between a quorum queue's reports.
	Interval time.Duration
}

// Start starts a node.
func Start(t testing.TB, options Options) *Broker {
	t.Helper()
	b := newSite(t).launch(t, "rabbit@localhost", options)
	b.AwaitReady(t)
	return b
}

// PairedAddrs reserves a loopback address for AMQP and one for the management API, whose
// port is 10,000 higher as in RabbitMQ's defaults. That is where an AMQP trigger looks for it.
func PairedAddrs(t testing.TB) (amqp, management string) {
	t.Helper()
	for {
		// The lower port is below all that the harness hands out, so the higher one reserves both.
		port := harness.Port(t)
		amqp, management = fmt.Sprint("127.0.0.1:", port-10000), fmt.Sprint("127.0.0.1:", port)
		if port >= 30000 {
			continue
		}
		if trial, err := net.Listen("tcp", amqp); err == nil {
			require.NoError(t, trial.Close())
			return amqp, management
		}
	}
}

// A site is what the nodes of a cluster share.
type site struct {
	prefix, epmdPort, cookie string
	ca                       *harness.CA
}

func newSite(t testing.TB) site {
	t.Helper()
	version := "4.2.5"
	if harness.Oldest() {
		version = "3.10.8"
	}
	s := site{prefix: harness.Conda(t, "rabbitmq-server="+version), epmdPort: strconv.Itoa(harness.Port(t)), cookie: rand.Text(), ca: harness.NewCA(t)}
	// Erlang would otherwise leave a port mapper of its own running.
	harness.Start(t, harness.Command{
		Path: filepath.Join(s.prefix, "bin", "epmd"), Args: []string{"-address", "127.0.0.1", "-port", s.epmdPort},
	}).AwaitPort(t, "127.0.0.1:"+s.epmdPort)
	return s
}

// launch starts a node, and does not wait for it.
func (s site) launch(t testing.TB, name string, options Options) *Broker {
	t.Helper()
	dir := filepath.Dir(harness.WriteFile(t, ".erlang.cookie", s.cookie))
	b := &Broker{Name: name, CA: s.ca, prefix: s.prefix}
	b.AMQP, b.HTTP = PairedAddrs(t)
	b.AMQPS, b.HTTPS = PairedAddrs(t)
	httpPort, httpsPort := netip.MustParseAddrPort(b.HTTP).Port(), netip.MustParseAddrPort(b.HTTPS).Port()
	cert := b.CA.Issue(t, "broker")
	erlang := "-noinput -start_epmd false +S 1:1 +SDcpu 1:1 +sbwt none +sbwtdcpu none +sbwtdio none"
	if options.Interval > 0 {
		erlang += fmt.Sprintf(" -rabbit collect_statistics_interval %d -rabbit quorum_tick_interval %[1]d", options.Interval.Milliseconds())
	}
	config := options.Config + fmt.Sprintf(`
listeners.tcp.1 = %s
listeners.ssl.1 = %s
management.tcp.ip = 127.0.0.1
management.tcp.port = %d
management.ssl.ip = 127.0.0.1
management.ssl.port = %d
distribution.listener.interface = 127.0.0.1
ssl_options.cacertfile = %s
ssl_options.certfile = %s
ssl_options.keyfile = %s
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = false
management.ssl.certfile = %[6]s
management.ssl.keyfile = %[7]s
ssl_cert_login_from = common_name
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = EXTERNAL
default_user = %s
default_pass = %s
log.console = true
log.console.level = warning
log.file = false
`, b.AMQP, b.AMQPS, httpPort, httpsPort, b.CA.CertFile, cert.CertFile, cert.KeyFile, User, Password)

	b.env = []string{
		"PATH=" + filepath.Join(s.prefix, "bin") + ":/usr/bin:/bin", "HOME=" + dir, "LANG=C.UTF-8",
		"RABBITMQ_CONFIG_FILE=" + harness.WriteFile(t, "rabbitmq.conf", config),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + harness.WriteFile(t, "plugins", "[rabbitmq_management,rabbitmq_auth_mechanism_ssl]."),
		"RABBITMQ_MNESIA_BASE=" + dir, "RABBITMQ_LOG_BASE=" + dir, "RABBITMQ_NODENAME=" + name,
		fmt.Sprint("RABBITMQ_DIST_PORT=", harness.Port(t)), "ERL_EPMD_PORT=" + s.epmdPort, "ERL_EPMD_ADDRESS=127.0.0.1",
		// With input allowed, the script becomes the node, and does not run it as a child.
		"RABBITMQ_ALLOW_INPUT=1",
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=" + erlang,
	}
	b.Process = harness.Start(t, harness.Command{
		Name: name,
		Path: filepath.Join(s.prefix, "lib", "rabbitmq", "sbin", "rabbitmq-server"),
		Dir:  dir,
		Env:  b.env,
	})
	return b
}

// AwaitReady waits until both protocols are served.
func (b *Broker) AwaitReady(t testing.TB) {
	t.Helper()
	b.AwaitPort(t, b.AMQP)
	b.AwaitPort(t, b.AMQPS)
	b.Await(t, "the management API", func() error { return b.Get("whoami", nil) })
}

// Eval runs Erlang expressions on the node, for faults that no API causes.
func (b *Broker) Eval(t testing.TB, expressions string) {
	t.Helper()
	harness.Run(t, harness.Command{
		Path: filepath.Join(b.prefix, "lib", "rabbitmq", "sbin", "rabbitmqctl"), Args: []string{"-n", b.Name, "eval", expressions},
		Env: slices.Concat(b.env, []string{"RABBITMQ_CTL_ERL_ARGS=-start_epmd false +S 1:1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}"}),
	})
}

// Call sends the administrator's request for an escaped path under /api.
func (b *Broker) Call(t testing.TB, method, path string, body any) {
	t.Helper()
	require.NoError(t, b.call(method, path, body, nil))
}

// Get decodes the administrator's reply for an escaped path under /api into target, unless that is nil.
func (b *Broker) Get(path string, target any) error { return b.call(http.MethodGet, path, nil, target) }

func (b *Broker) call(method, path string, body, target any) error {
	var text []byte
	if body != nil {
		var err error
		if text, err = json.Marshal(body); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+b.HTTP+"/api/"+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.SetBasicAuth(User, Password)
	request.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if text, err = io.ReadAll(reply.Body); err == nil && reply.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, reply.Status, text)
	}
	if err != nil || target == nil {
		return err
	}
	return json.Unmarshal(text, target)
}

// URL returns the administrator's URL of a virtual host at a listener.
func URL(scheme, listener, vhost string) string {
	return fmt.Sprintf("%s://%s:%s@%s/%s", scheme, User, Password, listener, url.PathEscape(vhost))
}
