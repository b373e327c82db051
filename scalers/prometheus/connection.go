package prometheus

import (
	"cmp"
	"encoding/base64"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/oauth"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/promql"
)

type connection struct {
	Address string                    `key:"serverAddress,required" example:"https://broker.invalid|http://broker.invalid" help:"The URL before '/api/v1/query'. Redirects are not followed."`
	Headers map[string]scalers.Secret `key:"customHeaders" help:"Written 'X-Scope-OrgID=a,X-Other=b'."`
	// The default is below the 20 queries that Prometheus runs at once. It queues any
	// more in order of arrival, where a quick one would wait for the slow.
	MaxQueries int `key:"maxQueries" default:"18" min:"1" max:"32" help:"The most queries that one replica of this server has under way, up to 32. Keep it below Prometheus's '--query.max-concurrency'."`
	scalers.TLS

	Modes        []string       `key:"authModes" alias:"authMode" enum:"basic,bearer,oauth,tls,custom,apiKey" help:"The logins to use. Without it, the keys decide. Two logins may not set the same header."`
	User         string         `key:"username" help:"The name for 'basic'."`
	Password     scalers.Secret `key:"password" help:"The password for 'basic'."`
	BearerToken  scalers.Secret `key:"bearerToken" alias:"token" help:"The token for 'bearer'."`
	CustomHeader string         `key:"customAuthHeader" help:"The header's name for 'custom'."`
	CustomValue  scalers.Secret `key:"customAuthValue" help:"The header's value for 'custom'."`
	APIKey       scalers.Secret `key:"apiKey" help:"The key for 'apiKey'."`
	APIKeyPlace  string         `key:"method" default:"header" enum:"header,query" help:"Where the API key goes."`
	APIKeyName   string         `key:"keyParamName" help:"The API key's name, in place of the header 'X-API-KEY' or the parameter 'api_key'."`
	oauth.OAuth

	cloudKeys
}

func (c connection) Validate() error {
	endpoint, err := c.endpoint()
	if err != nil {
		return errors.Join(err, c.checkModes())
	}
	_, tlsErr := c.Config(endpoint.Scheme == "https", "serverAddress")
	if endpoint.Scheme == "http" && c.Enabled != nil && bool(*c.Enabled) {
		tlsErr = scalers.KeyErrorf("tls", "is enable, but serverAddress is not https").Also("serverAddress")
	}
	_, headerErr := c.header(endpoint.User)
	return errors.Join(tlsErr, headerErr, c.checkModes(), c.checkCloud())
}

// endpoint returns the URL of instant queries.
func (c connection) endpoint() (*url.URL, error) {
	endpoint, err := promql.Endpoint(c.Address)
	if errors.Is(err, promql.ErrParameters) {
		return nil, scalers.KeyErrorf("serverAddress", "%w; put parameters in queryParameters", err)
	} else if err != nil {
		return nil, scalers.KeyErrorf("serverAddress", "%w", err)
	}
	return endpoint, nil
}

// checkModes compares authModes with the login keys. Without it, the keys decide.
func (c connection) checkModes() error {
	var errs []error
	if c.Given() {
		_, err := c.Tokens(nil)
		errs = append(errs, err)
	}
	for _, mode := range []struct {
		name, keys      string
		given, complete bool
	}{
		{"basic", "username", c.User != "" || c.Password != "", c.User != ""},
		{"bearer", "bearerToken", c.BearerToken != "", c.BearerToken != ""},
		{"oauth", "oauthTokenURI,clientID", c.Given(), c.Given()},
		{"custom", "customAuthHeader,customAuthValue", c.CustomHeader != "" || c.CustomValue != "", c.CustomHeader != "" && c.CustomValue != ""},
		{"apiKey", "apiKey", c.APIKey != "" || c.APIKeyName != "", c.APIKey != ""},
		{"tls", "cert,key", false, c.Cert != ""}, // a certificate is sent whether listed or not
	} {
		listed := slices.Contains(c.Modes, mode.name)
		if (listed || mode.given) && !mode.complete {
			errs = append(errs, scalers.KeyErrorf(mode.keys, "required for the %s login", mode.name).Also("authModes"))
		} else if mode.given && !listed && len(c.Modes) > 0 {
			errs = append(errs, scalers.KeyErrorf("authModes", "does not list %s, so %s would go unused",
				mode.name, strings.ReplaceAll(mode.keys, ",", " and ")).Also(mode.keys))
		}
	}
	return errors.Join(errs...)
}

// headerPartners are the keys that give the other half of a key's header.
var headerPartners = map[string]string{"customAuthHeader": "customAuthValue", "apiKey": "keyParamName"}

// header returns the headers of every request, and refuses two keys that set the same one.
func (c connection) header(inAddress *url.Userinfo) (http.Header, error) {
	header, owners := http.Header{}, map[string]string{}
	var errs []error
	set := func(key, name, value string) {
		name, value = http.CanonicalHeaderKey(name), strings.TrimSpace(value)
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			errs = append(errs, scalers.KeyErrorf(key, "is not a valid HTTP header").Also(headerPartners[key]))
		} else if owner, taken := owners[name]; taken {
			errs = append(errs, scalers.KeyErrorf(key, "conflicts with %s, as both set the %s header", owner, name).
				Also(owner, headerPartners[key], headerPartners[owner]))
		}
		owners[name] = key
		if value != "" || key == "customHeaders" {
			header.Set(name, value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		set("customHeaders", name, c.Headers[name].Reveal())
	}
	if inAddress != nil {
		password, _ := inAddress.Password()
		set("serverAddress", "Authorization", basic(inAddress.Username(), password))
	}
	if c.User != "" {
		set("username", "Authorization", basic(c.User, c.Password.Reveal()))
	}
	if c.BearerToken != "" {
		set("bearerToken", "Authorization", "Bearer "+strings.TrimSpace(c.BearerToken.Reveal()))
	}
	if c.CustomHeader != "" {
		set("customAuthHeader", c.CustomHeader, c.CustomValue.Reveal())
	}
	if c.APIKey != "" && c.APIKeyPlace == "header" {
		set("apiKey", cmp.Or(c.APIKeyName, "X-API-KEY"), c.APIKey.Reveal())
	}
	// These sign each request as it is sent.
	if c.Given() {
		set("oauthTokenURI", "Authorization", "")
	}
	if len(c.clouds()) > 0 {
		set(c.loginKey(), "Authorization", "")
	}
	return header, errors.Join(errs...)
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}
