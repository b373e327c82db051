package rabbitmq

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

// managementNone, as managementHost, leaves the management API alone.
const managementNone = "none"

// managementOffset is how far above an AMQP port its management port is by convention.
const managementOffset = 10000

// managementURLs lists where the management API of the broker at an AMQP URL may be: on the
// same host, with no less TLS. A broker on an unusual port may share its host with
// others, so the usual management ports are not taken to be its own.
func managementURLs(at address) []string {
	on := func(scheme, port string) string {
		return (&url.URL{Scheme: scheme, Host: net.JoinHostPort(at.base.Hostname(), port)}).String()
	}
	scheme := "http"
	if at.isTLS() {
		scheme = "https"
	}
	switch port, err := strconv.ParseUint(at.amqpPort(), 10, 16); {
	case err != nil, port+managementOffset > 65535:
		return nil
	case port == 5672 && !at.isTLS():
		return []string{on("http", "15672"), on("https", "15671")}
	case port == 5671 && at.isTLS(): // hosted brokers use 443
		return []string{on("https", "15671"), on("https", "443"), on("https", "15672")}
	default:
		return []string{on(scheme, strconv.FormatUint(port+managementOffset, 10))}
	}
}

// findManagement returns the management API beside an AMQP host, once it has taken the login.
func findManagement(ctx context.Context, r route) (*management, error) {
	api := &management{address: address{vhost: r.vhost}}
	user, password, hasPassword := amqpPassword(r.address, r.tls)
	if hasPassword {
		api.user = url.UserPassword(user, password)
	}
	if r.management != nil && r.management.user != nil {
		api.user = r.management.user
	}
	if api.user == nil {
		return nil, errors.New("it takes no login by certificate")
	}

	var err error
	if r.management != nil {
		api.base, api.http = r.management.base, scalers.NewHTTPClient(r.tls)
	} else {
		api.http = scalers.HTTPOptions{Direct: true}.Client(r.managementTLS())
		api.base, err = locate(ctx, api.http, managementURLs(r.address))
	}
	if err == nil {
		err = api.get(ctx, scalers.LoginTimeout, "/api/whoami", nil, &struct{}{})
	}
	if errors.Is(err, errNotFound) {
		err = errNotRabbit
	}
	if err != nil {
		api.http.CloseIdleConnections()
		return nil, err
	}
	return api, nil
}

// managementTLS holds a management API that was not named to the AMQP link's own checks.
func (r route) managementTLS() *tls.Config {
	if r.tls == nil {
		return nil
	}
	return r.named(r.tls)
}

// locate returns the first URL that asks for a login as the management API does. It sends none.
func locate(ctx context.Context, client *http.Client, candidates []string) (url.URL, error) {
	if len(candidates) == 0 {
		return url.URL{}, errors.New("the AMQP port has no usual management port")
	}
	ctx, cancel := context.WithTimeout(ctx, scalers.LoginTimeout)
	defer cancel()
	return kit.FirstAddress(ctx, candidates, func(ctx context.Context, base string) (url.URL, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/api/whoami", nil)
		if err != nil {
			return url.URL{}, err
		}
		reply, err := client.Do(request)
		if err != nil {
			return url.URL{}, errors.Unwrap(err) // without the URL, which FirstAddress adds
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusUnauthorized || !strings.Contains(reply.Header.Get("WWW-Authenticate"), `"RabbitMQ Management"`) {
			return url.URL{}, fmt.Errorf("another service answers there, with HTTP %d", reply.StatusCode)
		}
		return url.URL{Scheme: request.URL.Scheme, Host: request.URL.Host}, nil
	}, nil)
}
