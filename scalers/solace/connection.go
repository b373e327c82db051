package solace

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// mostBrokers allows for two replicated sites of three nodes each, and to spare.
const mostBrokers = 8

type connection struct {
	URLs     []string       `key:"solaceSempBaseURL,required" example:"https://broker.invalid|http://broker.invalid" help:"The management URLs of up to 8 brokers that can serve the Message VPN, such as a primary and its standby."`
	Username string         `key:"username,required" help:"A management login."`
	Password scalers.Secret `key:"password,required" help:"Its password."`
	scalers.TLS
}

// Validate also cuts each URL down to what comes before /SEMP.
func (c *connection) Validate() error {
	if len(c.URLs) > mostBrokers {
		return scalers.KeyErrorf("solaceSempBaseURL", "has %d URLs, over the limit of %d", len(c.URLs), mostBrokers)
	}
	var errs []error
	for i, text := range c.URLs {
		base, err := url.Parse(text)
		if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") || base.User != nil || strings.ContainsAny(text, "?#") {
			errs = append(errs, scalers.KeyErrorf("solaceSempBaseURL", "item %d must look like https://broker:1943, with no login or query", i+1))
			continue
		}
		prefix, _, _ := strings.Cut(base.EscapedPath()+"/", "/SEMP/")
		c.URLs[i] = base.Scheme + "://" + base.Host + strings.TrimRight(prefix, "/")
	}
	if errs != nil {
		return errors.Join(errs...)
	}
	_, err := c.tlsConfig()
	return err
}

func (c connection) tlsConfig() (*tls.Config, error) {
	uses := func(scheme string) bool {
		return slices.ContainsFunc(c.URLs, func(base string) bool { return strings.HasPrefix(base, scheme) })
	}
	if c.Enabled != nil && bool(*c.Enabled) && uses("http:") {
		return nil, scalers.KeyErrorf("tls", "is enable, but solaceSempBaseURL has an http URL").Also("solaceSempBaseURL")
	}
	return c.Config(uses("https:"), "solaceSempBaseURL")
}

func (c connection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	tlsConfig, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	return &client{
		semp:    semp{http: scalers.HTTPOptions{MaxReplyBytes: maxReply}.Client(tlsConfig), username: c.Username, password: c.Password},
		brokers: c.URLs,
		active:  map[string]sighting{},
	}, nil
}
