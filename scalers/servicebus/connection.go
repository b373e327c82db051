package servicebus

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/azureauth"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
)

// audience is what Entra ID calls Service Bus, in every cloud.
const audience = "https://servicebus.azure.net/"

var (
	hostName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*(:\d+)?$`)
	suffixes = map[azureauth.Cloud]string{
		azureauth.Public:       "servicebus.windows.net",
		azureauth.USGovernment: "servicebus.usgovcloudapi.net",
		azureauth.China:        "servicebus.chinacloudapi.cn",
	}
)

type connection struct {
	ConnectionString scalers.Secret `key:"connection" help:"A connection string with a key or a shared access signature."`
	Namespace        string         `key:"namespace" help:"The namespace's name, or its whole host name."`
	EndpointSuffix   string         `key:"endpointSuffix" help:"What follows 'namespace' in the host name, in place of the cloud's own. 'cloud: Private' needs it."`
	ServerIdentity   bool           `key:"serverIdentity,admin" help:"Log in with the server's Azure workload identity."`
	azureauth.Azure
	scalers.TLS
}

func (c connection) Validate() error {
	_, err := c.Config(true)
	return errors.Join(c.checkLogin(), err)
}

func (c connection) checkLogin() error {
	entra := c.ServerIdentity || c.Given()
	switch {
	case c.ConnectionString != "" && entra:
		return scalers.KeyErrorf("connection", "conflicts with serverIdentity and the azure keys; keep one login").Also("serverIdentity,azureTenantID,azureClientID,azureClientSecret")
	case c.ConnectionString != "":
		return c.checkConnectionString()
	case !entra:
		return scalers.KeyErrorf("connection", "give a connection string with connectionFromEnv, or use a named connection (connectionRef) that sets namespace and serverIdentity").Also("serverIdentity,azureTenantID,azureClientID,azureClientSecret")
	}
	_, err := c.host()
	return errors.Join(err, c.Check(c.ServerIdentity))
}

func (c connection) checkConnectionString() error {
	if _, err := admin.NewClientFromConnectionString(c.connectionString(), nil); err != nil {
		return scalers.KeyErrorf("connection", "must look like Endpoint=sb://NAME.servicebus.windows.net/;SharedAccessKeyName=RULE;SharedAccessKey=KEY: %w", err)
	}
	if c.Namespace == "" {
		return nil
	}
	endpoint, err := url.Parse(c.setting("Endpoint"))
	if err != nil || !strings.HasPrefix(strings.ToLower(endpoint.Host)+".", strings.ToLower(c.Namespace)+".") {
		return scalers.KeyErrorf("namespace", "is not the one in the connection string; leave it out").Also("connection")
	}
	return nil
}

// connectionString drops the spaces and line breaks around each setting.
func (c connection) connectionString() string {
	settings := strings.Split(c.ConnectionString.Reveal(), ";")
	for i, setting := range settings {
		settings[i] = strings.TrimSpace(setting)
	}
	return strings.Join(settings, ";")
}

func (c connection) setting(name string) string {
	for setting := range strings.SplitSeq(c.connectionString(), ";") {
		if key, value, _ := strings.Cut(setting, "="); strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// host is where an Entra ID login goes. A namespace with a dot is a whole host name.
func (c connection) host() (string, error) {
	host := c.Namespace
	if c.EndpointSuffix != "" || !strings.Contains(host, ".") {
		suffix := cmp.Or(c.EndpointSuffix, suffixes[c.Cloud])
		if suffix == "" {
			return "", scalers.KeyErrorf("endpointSuffix", "required when cloud is Private").Also("cloud,namespace")
		}
		host += "." + suffix
	}
	if !hostName.MatchString(host) {
		return "", scalers.KeyErrorf("namespace", "must be a namespace's name or host name, when there is no connection string").Also("connection,endpointSuffix")
	}
	return host, nil
}

func (c connection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	tlsConfig, err := c.Config(true)
	if err != nil {
		return nil, err
	}
	cl := &client{http: scalers.HTTPOptions{MaxReplyBytes: maxReply}.Client(tlsConfig), keyEntity: c.setting("EntityPath")}
	options := &admin.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport:       cl.http,
		PerCallPolicies: []policy.Policy{intercept{}},
		// One quick retry. Throttling, a 429 or 503, is left to the server's back-off.
		Retry: policy.RetryOptions{
			MaxRetries: 1, RetryDelay: 100 * time.Millisecond, MaxRetryDelay: 300 * time.Millisecond,
			StatusCodes: []int{http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout},
		},
	}}
	if c.ConnectionString != "" {
		cl.admin, err = admin.NewClientFromConnectionString(c.connectionString(), options)
	} else {
		cl.admin, cl.tokens, err = c.connectWithEntra(options)
	}
	if err != nil {
		return nil, err
	}
	cl.listings = newListings(cl.list)
	return cl, nil
}

func (c connection) connectWithEntra(options *admin.ClientOptions) (*admin.Client, *bearer.Source, error) {
	host, err := c.host()
	if err != nil {
		return nil, nil, err
	}
	tokens, err := c.Tokens(audience, c.ServerIdentity)
	if err != nil {
		return nil, nil, err
	}
	api, err := admin.NewClient(host, credential{tokens}, options)
	return api, tokens, err
}

// A credential hands our tokens to the SDK, which asks for one at each request.
type credential struct{ tokens *bearer.Source }

func (c credential) GetToken(ctx context.Context, _ policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := c.tokens.Token(ctx)
	return azcore.AccessToken{Token: token}, err
}
