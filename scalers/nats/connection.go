package nats

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

const (
	defaultPort = "4222"
	maxServers  = 32
)

// hostName keeps a misplaced password out of the errors that a dial would give.
var hostName = regexp.MustCompile(`^[\w.:%-]+$`)

type connection struct {
	// Servers is a list of URLs. Validate sorts it, and moves a login out of it.
	Servers     string         `key:"natsServers" implied:"required" example:"tls://broker.invalid|broker.invalid" help:"Up to 32 of 'host', 'host:port', 'nats://…' or 'tls://…'. The port defaults to 4222. A URL may hold 'user:password@' or 'token@'. Only these addresses are dialled, not those that a cluster advertises."`
	Token       scalers.Secret `key:"token" help:"A token login."`
	Username    string         `key:"username" help:"The name of a password login."`
	Password    scalers.Secret `key:"password" help:"Its password."`
	NKey        scalers.Secret `key:"nkey" alias:"nkeySeed" help:"A user's NKey seed, 'SU…'."`
	Credentials scalers.Secret `key:"credentials" alias:"creds" help:"The text of a '.creds' file. It may come with a token or password, for auth callout."`
	InboxPrefix string         `key:"inboxPrefix" default:"_INBOX" help:"The start of the subjects on which replies come."`
	Account     string         `key:"account,open" help:"The login selects the account. If this is set, a login to any other is an error. Where a server tells neither name nor id, 'explain' says that the account is not checked."`
	AccountID   string         `key:"accountID,open" help:"The same check by id, which is all that NATS 2.9 tells. Under an operator it is the public key."`
	TLSFirst    bool           `key:"tlsHandshakeFirst" help:"For a server with 'handshake_first'. It turns TLS on."`
	scalers.TLS

	ClientPort int      `key:"natsClientPort" min:"1" max:"65535" help:"In place of 'natsServers': the client port on the host of 'natsServerMonitoringEndpoint'."`
	Monitoring string   `key:"natsServerMonitoringEndpoint" example:"broker.invalid:8222" help:"The built-in's address. Only its host is used, with 'natsClientPort'."`
	UseHTTPS   struct{} `key:"useHttps" refuse:"it describes the monitoring port; for TLS on the client port, set tls to enable"`
}

// Validate implements scalers.Validator.
func (c *connection) Validate() error {
	if err := c.findServers(); err != nil {
		return err
	}
	if err := c.tidyServers(); err != nil {
		return err
	}
	_, loginErr := c.login()
	_, tlsErr := c.tlsConfig()
	errs := []error{loginErr, tlsErr}
	for token := range strings.SplitSeq(c.InboxPrefix, ".") {
		if token == "" || len(c.InboxPrefix) > maxName || checkName("", token) != nil {
			errs = append(errs, scalers.KeyErrorf("inboxPrefix", "%.64q is not a subject without wildcards", c.InboxPrefix))
			break
		}
	}
	return errors.Join(errs...)
}

// findServers takes the address from the monitoring endpoint's host, if natsServers gives none.
func (c *connection) findServers() error {
	const others = "natsServerMonitoringEndpoint,natsClientPort"
	monitoring, port := c.Monitoring, c.ClientPort
	c.Monitoring, c.ClientPort = "", 0
	switch {
	case c.Servers != "" && port != 0:
		return scalers.KeyErrorf("natsClientPort", "conflicts with natsServers; keep one").Also("natsServers")
	case c.Servers != "":
		return nil
	case monitoring == "":
		return scalers.KeyErrorf("natsServers", "required, but missing or empty").Also(others)
	case port == 0:
		return scalers.KeyErrorf("natsServerMonitoringEndpoint", "the server reads the client port, and not the monitoring port; add natsClientPort (usually 4222), or set natsServers").
			Also("natsServers,natsClientPort")
	}
	endpoint, err := url.Parse("//" + strings.TrimPrefix(strings.TrimPrefix(monitoring, "http://"), "https://"))
	if err != nil || endpoint.Hostname() == "" {
		return scalers.KeyErrorf("natsServerMonitoringEndpoint", "must be host:port, such as nats.nats:8222")
	}
	c.Servers = net.JoinHostPort(endpoint.Hostname(), strconv.Itoa(port))
	return nil
}

// tidyServers never quotes the list in an error, as it may hold a password.
func (c *connection) tidyServers() error {
	var servers []string
	for item := range strings.SplitSeq(c.Servers, ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		server, err := parseServer(item)
		if err != nil {
			return scalers.KeyErrorf("natsServers", "item %d %w", len(servers)+1, err)
		}
		if err := c.adoptLogin(server.User); err != nil {
			return scalers.KeyErrorf("natsServers", "item %d %w", len(servers)+1, err).Also("username,password,token")
		}
		server.User = nil
		servers = append(servers, server.String())
	}
	if len(servers) == 0 || len(servers) > maxServers {
		return scalers.KeyErrorf("natsServers", "must list from 1 to %d servers", maxServers)
	}
	slices.Sort(servers)
	c.Servers = strings.Join(slices.Compact(servers), ",")
	return nil
}

func parseServer(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "nats://" + text
	}
	server, err := url.Parse(text)
	if err != nil || !hostName.MatchString(server.Hostname()) || strings.Trim(server.Path, "/") != "" || server.RawQuery != "" || server.Fragment != "" ||
		strings.Contains(server.Hostname(), ":") && !strings.HasPrefix(server.Host, "[") {
		return nil, errors.New("is not host:port, [IPv6]:port or a URL such as nats://host:4222")
	}
	if server.Scheme != "nats" && server.Scheme != "tls" {
		return nil, errors.New("must start with nats:// or tls://")
	}
	port := cmp.Or(server.Port(), defaultPort)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return nil, errors.New("has a port outside 1 to 65535")
	}
	return &url.URL{Scheme: server.Scheme, User: server.User, Host: net.JoinHostPort(strings.ToLower(server.Hostname()), port)}, nil
}

// adoptLogin takes the user:password or token of a URL, as NATS clients do.
func (c *connection) adoptLogin(user *url.Userinfo) error {
	if user == nil {
		return nil
	}
	differs := errors.New("holds a login that differs from another item's, or from username, password or token")
	password, hasPassword := user.Password()
	if !hasPassword {
		if c.Token != "" && c.Token.Reveal() != user.Username() {
			return differs
		}
		c.Token = scalers.Secret(user.Username())
		return nil
	}
	if c.Username != "" && c.Username != user.Username() || c.Password != "" && c.Password.Reveal() != password {
		return differs
	}
	c.Username, c.Password = user.Username(), scalers.Secret(password)
	return nil
}

func (c connection) tlsConfig() (*tls.Config, error) {
	return c.Config(c.TLSFirst || strings.Contains(c.Servers, "tls://"), "natsServers", "tlsHandshakeFirst")
}

// login returns the options that log in. Credentials may come with a token or a
// password, which is how an auth callout service is reached.
func (c connection) login() ([]nats.Option, error) {
	switch {
	case (c.Username == "") != (c.Password == ""):
		return nil, scalers.KeyErrorf("username,password", "give both or neither").Also("natsServers")
	case c.Token != "" && c.Username != "":
		return nil, scalers.KeyErrorf("token", "cannot be used with username and password").Also("username,password,natsServers")
	case c.NKey != "" && (c.Token != "" || c.Username != "" || c.Credentials != ""):
		return nil, scalers.KeyErrorf("nkey", "cannot be used with another login").Also("token,username,credentials,natsServers")
	}
	options := []nats.Option{nats.UserInfo(c.Username, c.Password.Reveal()), nats.Token(c.Token.Reveal())}
	if c.NKey != "" {
		pair, err := nkeys.ParseDecoratedUserNKey(keyFile(c.NKey))
		if err != nil {
			return nil, scalers.KeyErrorf("nkey", "is not a user's seed, which starts with SU; it takes the text, not a path")
		}
		public, err := pair.PublicKey()
		if err != nil {
			return nil, scalers.KeyErrorf("nkey", "%w", err)
		}
		options = append(options, nats.Nkey(public, pair.Sign))
	}
	if c.Credentials != "" {
		text := keyFile(c.Credentials)
		jwt, jwtErr := nkeys.ParseDecoratedJWT(text)
		pair, seedErr := nkeys.ParseDecoratedUserNKey(text)
		if jwtErr != nil || seedErr != nil || strings.Count(jwt, ".") != 2 {
			return nil, scalers.KeyErrorf("credentials", "must hold a user's JWT and seed; it takes the text of a .creds file, not a path")
		}
		options = append(options, nats.UserJWT(func() (string, error) { return jwt, nil }, pair.Sign))
	}
	return options, nil
}

// keyFile undoes what editors and YAML do to a seed or credentials file.
func keyFile(text scalers.Secret) []byte {
	var clean []byte
	for line := range strings.Lines(strings.TrimPrefix(text.Reveal(), "\uFEFF")) {
		clean = append(append(clean, strings.TrimSpace(line)...), '\n')
	}
	return clean
}
