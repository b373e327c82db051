package harness

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Server is a running "backlog-scaler serve".
type Server struct {
	*Process
	Addr, AdminAddr, SentinelAddr string
}

// Serve starts our server on free ports, with any further flags, and waits until it is ready.
func Serve(t testing.TB, flags ...string) *Server {
	t.Helper()
	return ServeWithEnv(t, nil, flags...)
}

// ServeWithEnv is [Serve] with NAME=value pairs added to the server's environment.
func ServeWithEnv(t testing.TB, env []string, flags ...string) *Server {
	t.Helper()
	s := &Server{AdminAddr: Addr(t)}
	s.Addr, s.SentinelAddr = ServerAddrs(t)
	s.Process = Start(t, Command{
		Path: Binary(t),
		Args: append([]string{"serve", "--listen", s.Addr, "--admin-listen", s.AdminAddr}, flags...),
		Env:  env,
	})
	s.awaitReady(t)
	return s
}

// Restart starts the server again on the same ports and waits until it is ready.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Process.Restart(t)
	s.awaitReady(t)
}

func (s *Server) awaitReady(t testing.TB) {
	t.Helper()
	s.Await(t, "readiness", func() error {
		_, err := s.Admin("/readyz")
		return err
	})
}

// Trigger returns a trigger of type "external" or "external-push" that points at this server.
func (s *Server) Trigger(triggerType string, metadata map[string]string) Trigger {
	all := map[string]string{"scalerAddress": s.Addr}
	maps.Copy(all, metadata)
	return Trigger{Type: triggerType, Metadata: all}
}

// Admin returns a page of the admin port. Any status but 200 is an error.
func (s *Server) Admin(path string) (string, error) {
	return httpGet("http://" + s.AdminAddr + path)
}

// Metric returns the sum of the Prometheus series called name that have all the
// given labels, each written as label="value". It fails the test if there is none.
func (s *Server) Metric(t testing.TB, name string, labels ...string) float64 {
	t.Helper()
	page, err := s.Admin("/metrics")
	require.NoError(t, err)
	sum, found := 0.0, false
	for line := range strings.Lines(page) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && (strings.Contains(line, "{"+label) || strings.Contains(line, ","+label))
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			require.NoError(t, err)
			sum, found = sum+value, true
		}
	}
	require.True(t, found, "the server has no metric %s%v", name, labels)
	return sum
}

// httpClient leaves no idle connection behind to be counted among a server's sockets.
var httpClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

func httpGet(url string) (string, error) {
	response, err := httpClient.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
