package rabbitmq

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/url"
	"slices"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/azureauth"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/oauth"
)

type connection struct {
	Host       scalers.Secret `key:"host,required" example:"https://broker.invalid|http://broker.invalid|amqps://broker.invalid|amqp://broker.invalid" help:"An 'http', 'https', 'amqp' or 'amqps' URL. It ends with the virtual host, which is '/' if absent. An AMQP URL's 'auth_mechanism' and 'server_name_indication' apply; its file parameters are refused."`
	Protocol   string         `key:"protocol" default:"auto" enum:"auto,amqp,http" help:"It must agree with 'host'."`
	Vhost      string         `key:"vhostName" help:"Replaces the URL's virtual host."`
	AMQPHost   scalers.Secret `key:"amqpHost" example:"amqps://broker.invalid|amqp://broker.invalid" help:"An AMQP URL beside an HTTP 'host', to see a quorum queue's first message at once. It shares the virtual host and TLS keys, and the login unless it has its own."`
	Management scalers.Secret `key:"managementHost" example:"none|https://broker.invalid|http://broker.invalid" help:"Beside an AMQP 'host': the management API's URL, or 'none' to count only ready messages. Without it, the API is looked for. A URL shares the virtual host and TLS keys, and the login unless it has its own."`
	User       string         `key:"username" help:"Replaces the URL's login, with 'password'."`
	Password   scalers.Secret `key:"password" help:"The password of 'username'."`
	scalers.TLS

	Modes []string `key:"authModes" alias:"authMode" enum:"basic,tls,oauth" help:"The logins to use. Without it, the keys decide. OAuth needs HTTP."`
	oauth.OAuth

	azureauth.Azure
	AzureResource  string `key:"workloadIdentityResource" help:"The audience of an Entra ID token, for HTTP."`
	ServerIdentity bool   `key:"serverIdentity,admin" help:"Get that token with the server's Azure workload identity."`
}

// A route is where a connection's keys lead.
type route struct {
	address
	// side is the AMQP link beside a management URL, if there is one.
	side *address
	// management is the API that managementHost names beside an AMQP URL, and
	// readyOnly says that none is to be read.
	management *address
	readyOnly  bool
	tls        *tls.Config
}

// Validate also settles Protocol, so that auto and its meaning share a client.
func (c *connection) Validate() error {
	r, err := c.route()
	if r.base.Scheme == "" {
		return err
	}
	protocol := "amqp"
	if r.isHTTP() {
		protocol = "http"
	}
	if c.Protocol != "auto" && c.Protocol != protocol {
		err = errors.Join(err, scalers.KeyErrorf("protocol", "is %s, but host is an %s URL", c.Protocol, r.base.Scheme).Also("host"))
	}
	c.Protocol = protocol
	return errors.Join(err, c.checkLogin(r))
}

func (c connection) route() (route, error) {
	at, err := parseAddress(c.Host)
	if err != nil {
		return route{}, scalers.KeyErrorf("host", "%w", err)
	}
	at.vhost = cmp.Or(c.Vhost, at.vhost)
	if c.User != "" {
		at.user = url.UserPassword(c.User, c.Password.Reveal())
	}
	r, secured := route{address: at}, at.isTLS()
	if c.AMQPHost != "" {
		side, err := parseAddress(c.AMQPHost)
		switch {
		case err != nil:
			return r, scalers.KeyErrorf("amqpHost", "%w", err)
		case side.isHTTP() || !at.isHTTP():
			return r, scalers.KeyErrorf("amqpHost", "is an amqp or amqps URL, beside an http or https host").Also("host")
		case side.vhost != "/" && side.vhost != at.vhost:
			return r, scalers.KeyErrorf("amqpHost", "names another virtual host than host does").Also("host,vhostName")
		}
		side.vhost, side.user = at.vhost, cmp.Or(side.user, at.user)
		r.side, secured = &side, secured || side.isTLS()
	}
	if err := r.addManagement(c.Management); err != nil {
		return r, err
	}
	secured = secured || r.management != nil && r.management.isTLS()
	const addressKeys = "host,amqpHost,managementHost"
	if r.tls, err = c.Config(secured, addressKeys); r.tls != nil && !secured {
		err = scalers.KeyErrorf("tls", "is enable, but host starts with %s://; use %[1]ss://", at.base.Scheme).Also(addressKeys)
	}
	return r, err
}

func (r *route) addManagement(text scalers.Secret) error {
	switch text {
	case "":
		return nil
	case managementNone:
		r.readyOnly = true
		return nil
	}
	at, err := parseAddress(text)
	switch {
	case err != nil:
		return scalers.KeyErrorf("managementHost", "is neither none nor a URL: it %w", err)
	case !at.isHTTP() || r.isHTTP():
		return scalers.KeyErrorf("managementHost", "is an http or https URL, beside an amqp or amqps host").Also("host")
	case at.vhost != "/" && at.vhost != r.vhost:
		return scalers.KeyErrorf("managementHost", "names another virtual host than host does").Also("host,vhostName")
	case r.isTLS() && !at.isTLS() && at.user == nil:
		return scalers.KeyErrorf("managementHost", "would send the login of an amqps host without TLS; use https, or give it a login of its own").Also("host")
	}
	r.management = &at
	return nil
}

func (c connection) usesAzure() bool {
	return c.AzureResource != "" || c.ServerIdentity || c.Azure.Given()
}

func (c connection) checkLogin(r route) error {
	var errs []error
	if (c.User == "") != (c.Password == "") {
		errs = append(errs, scalers.KeyErrorf("username,password", "give both or neither"))
	}
	usesOAuth := c.OAuth.Given() || slices.Contains(c.Modes, "oauth")
	if usesOAuth {
		_, err := c.OAuth.Tokens(nil)
		errs = append(errs, err)
		if len(c.Modes) > 0 && !slices.Contains(c.Modes, "oauth") {
			errs = append(errs, scalers.KeyErrorf("authModes", "does not list oauth, so oauthTokenURI would go unused"))
		}
	}
	if c.usesAzure() {
		errs = append(errs, c.Check(c.ServerIdentity))
		if c.AzureResource == "" {
			errs = append(errs, scalers.KeyErrorf("workloadIdentityResource", "required for an Azure login"))
		}
	}
	switch {
	case !usesOAuth && !c.usesAzure():
	case !r.isHTTP():
		errs = append(errs, scalers.KeyErrorf("host", "OAuth and Azure logins need the management API's http or https URL").Also("authModes"))
	case usesOAuth && c.usesAzure(), r.user != nil:
		errs = append(errs, scalers.KeyErrorf("", "the keys give more than one of a password, OAuth and an Azure login; keep one").Also("host,authModes"))
	}
	return errors.Join(errs...)
}

func (c connection) Connect(ctx context.Context, log *slog.Logger) (scalers.Client, error) {
	r, err := c.route()
	if err != nil {
		return nil, err
	}
	if !r.isHTTP() {
		return connectAMQP(ctx, r, log)
	}
	api := &management{address: r.address, http: scalers.NewHTTPClient(r.tls)}
	if c.OAuth.Given() {
		api.tokens, err = c.OAuth.Tokens(api.http)
	} else if c.usesAzure() {
		api.tokens, err = c.Azure.Tokens(c.AzureResource, c.ServerIdentity)
	}
	if err != nil {
		return nil, err
	}
	client := newClient(context.Background(), api)
	if r.side != nil {
		client.side = &amqpProbe{life: client.life, address: *r.side, tls: r.tls, log: log}
	}
	return client, nil
}
