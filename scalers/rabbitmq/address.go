package rabbitmq

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// An address is a broker's URL, taken apart.
type address struct {
	// base is the scheme, the host and, for HTTP, any path before /api.
	base  url.URL
	vhost string
	user  *url.Userinfo
	// params are an AMQP URL's parameters.
	params url.Values
}

func (a address) isHTTP() bool { return strings.HasPrefix(a.base.Scheme, "http") }
func (a address) isTLS() bool  { return strings.HasSuffix(a.base.Scheme, "s") }

func (a address) amqpPort() string {
	if a.isTLS() {
		return cmp.Or(a.base.Port(), "5671")
	}
	return cmp.Or(a.base.Port(), "5672")
}

// named returns config with the name that an AMQP URL's certificate must have.
func (a address) named(config *tls.Config) *tls.Config {
	config = config.Clone()
	config.ServerName = cmp.Or(a.params.Get("server_name_indication"), a.base.Hostname())
	return config
}

// parseAddress never quotes the URL, since any part of a malformed one may be a password.
func parseAddress(text scalers.Secret) (address, error) {
	u, err := url.Parse(strings.TrimSpace(text.Reveal()))
	if err != nil || u.Fragment != "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return address{}, errors.New("is not a valid URL; percent-encode any of / ? # @ % in the password and the virtual host")
	}
	a := address{base: url.URL{Scheme: u.Scheme, Host: u.Host}, user: u.User, params: u.Query()}
	switch u.Scheme {
	case "http", "https":
		if u.RawQuery != "" {
			return address{}, errors.New("a management URL takes no parameters")
		}
		path := cmp.Or(u.EscapedPath(), "/")
		last := strings.LastIndex(path, "/")
		a.base = *a.base.JoinPath(strings.TrimRight(path[:last], "/"))
		a.vhost, _ = url.PathUnescape(path[last+1:]) // EscapedPath is well formed
	case "amqp", "amqps":
		a.vhost = strings.TrimPrefix(u.Path, "/")
		for _, name := range []string{"certfile", "keyfile", "cacertfile"} {
			if a.params.Has(name) {
				return address{}, fmt.Errorf("%s names a file; give the PEM text in the keys ca, cert and key", name)
			}
		}
	default:
		return address{}, errors.New("must start with http://, https://, amqp:// or amqps://")
	}
	if u.Hostname() == "" {
		return address{}, errors.New("names no host")
	}
	a.vhost = cmp.Or(a.vhost, "/")
	return a, nil
}
