package server_test

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/server"
)

func TestTheSentinelsPortServesNothingElse(t *testing.T) {
	s := serve(t, loopbackConfig())
	get := func(path string) (int, string, error) {
		response, err := http.Get("http://" + s.SentinelAddr() + path)
		if err != nil {
			return 0, "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return response.StatusCode, string(body), err
	}
	for path, want := range map[string]int{"/up?for=web": 200, "/": 404, "/metrics": 404, "/healthz": 404} {
		code, body, err := get(path)
		require.NoError(t, err)
		if assert.Equal(t, want, code, path) && want == 200 {
			assert.JSONEq(t, `{"value": 0}`, body)
		}
	}
	s.stop()
	_, _, err := get("/up")
	assert.Error(t, err)
}

func TestSentinelListen(t *testing.T) {
	config := loopbackConfig()
	config.SentinelListen = "off"
	assert.Equal(t, "off", serve(t, config).SentinelAddr())

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for address, why := range map[string]string{taken.Addr().String(): "--sentinel-listen", ":0": "beyond loopback"} {
		config.SentinelListen = address
		_, err := server.New(config, slog.New(slog.DiscardHandler))
		assert.ErrorContains(t, err, why)
	}
}
