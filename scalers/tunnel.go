package scalers

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/proxy"
)

// maxProxyReply bounds a proxy's answer to CONNECT.
const maxProxyReply = 64 << 10

// DialHTTPS is Dial for a service that NewHTTPClient cannot call, such as one that
// speaks gRPC. It takes the same way: through HTTPS_PROXY, under the same guard.
// The caller starts TLS on the socket.
func DialHTTPS(ctx context.Context, address string) (net.Conn, error) {
	connect := (&http.Request{Method: http.MethodConnect, URL: &url.URL{Scheme: "https", Host: address}, Header: http.Header{}}).WithContext(ctx)
	via, err := newGuardedProxy().forRequest(connect)
	switch {
	case err != nil:
		return nil, err
	case via == nil:
		return Dial(ctx, "tcp", address)
	case via.Scheme == "socks5", via.Scheme == "socks5h":
		socks, err := proxy.FromURL(via, Dialer())
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	conn, err := tunnel(via, connect)
	if err != nil {
		return nil, fmt.Errorf("the proxy %s: %w", via.Host, err)
	}
	return conn, nil
}

func tunnel(via *url.URL, connect *http.Request) (net.Conn, error) {
	ctx, dial, port := connect.Context(), Dial, "80"
	if via.Scheme == "https" {
		dial, port = (&tls.Dialer{NetDialer: Dialer()}).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), port)))
	if err != nil {
		return nil, err
	}
	if via.User != nil {
		password, _ := via.User.Password()
		connect.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	inTime := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err = askForTunnel(conn, connect); !inTime() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// askForTunnel may drop its buffer, as a TLS server sends nothing before the client has.
func askForTunnel(conn net.Conn, connect *http.Request) error {
	if err := connect.Write(conn); err != nil {
		return err
	}
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxProxyReply)), connect) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return err
	}
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered HTTP %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return nil
}
