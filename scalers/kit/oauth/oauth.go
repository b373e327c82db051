// Package oauth turns a connection's keys into OAuth 2 client-credentials tokens.
package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
)

// assumedLife is how long a token that states no expiry is used.
const assumedLife = 10 * time.Minute

// OAuth is the keys of a client-credentials login, to embed in a Connection.
type OAuth struct {
	TokenURI     string         `key:"oauthTokenURI" example:"https://login.invalid" help:"The token service's URL, for an OAuth login by client credentials."`
	ClientID     string         `key:"clientID" help:"The OAuth client's id."`
	ClientSecret scalers.Secret `key:"clientSecret" help:"The OAuth client's secret."`
	Scopes       []string       `key:"scopes" alias:"scope" help:"The scopes to ask for."`
	// EndpointParams is written as a URL's query, and may hold an assertion.
	EndpointParams scalers.Secret `key:"endpointParams" help:"Further parameters for the token service, written 'a=1&b=2'."`
}

// Given reports whether any key asks for an OAuth login.
func (k OAuth) Given() bool {
	return k.TokenURI != "" || k.ClientID != "" || k.ClientSecret != "" || len(k.Scopes) > 0 || k.EndpointParams != ""
}

// Tokens checks the keys, without I/O, and returns a source of tokens that are
// fetched through client.
func (k OAuth) Tokens(client *http.Client) (*bearer.Source, error) {
	var errs []error
	if at, err := url.Parse(k.TokenURI); err != nil || at.Host == "" || (at.Scheme != "http" && at.Scheme != "https") {
		errs = append(errs, scalers.KeyErrorf("oauthTokenURI", "OAuth needs the token service's http or https URL"))
	}
	if k.ClientID == "" {
		errs = append(errs, scalers.KeyErrorf("clientID", "required for OAuth"))
	}
	params, err := url.ParseQuery(strings.TrimSpace(k.EndpointParams.Reveal()))
	if err != nil {
		errs = append(errs, scalers.KeyErrorf("endpointParams", "must be written like a URL's query, such as audience=x&resource=y"))
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	login := &clientcredentials.Config{
		TokenURL: k.TokenURI, ClientID: k.ClientID, ClientSecret: k.ClientSecret.Reveal(),
		Scopes: k.Scopes, EndpointParams: params,
	}
	return bearer.New(func(ctx context.Context) (string, time.Time, error) {
		return Fetch(ctx, client, login, func(failed *oauth2.RetrieveError) error {
			// The library's message holds the whole body, from an address that a trigger chose.
			return Classify(failed, fmt.Errorf("HTTP %d from the token service: %.100q", failed.Response.StatusCode, failed.ErrorCode))
		})
	}), nil
}

// Fetch gets one token and its expiry. describe words the service's refusal.
func Fetch(ctx context.Context, client *http.Client, login *clientcredentials.Config, describe func(*oauth2.RetrieveError) error) (string, time.Time, error) {
	token, err := login.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if failed, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return "", time.Time{}, describe(failed)
	} else if err != nil {
		return "", time.Time{}, err
	}
	return token.AccessToken, cmp.Or(token.Expiry, time.Now().Add(assumedLife)), nil
}

// Classify is bearer.Classify for a token service's reply, whose error code says more
// than its status: some send every error with 400, and some with 200.
func Classify(failed *oauth2.RetrieveError, err error) error {
	reply := *failed.Response
	switch code := failed.ErrorCode; {
	case reply.StatusCode == http.StatusTooManyRequests, code == "slow_down":
		reply.StatusCode = http.StatusTooManyRequests
	case code == "temporarily_unavailable", code == "server_error":
		return err
	case code != "" && reply.StatusCode == http.StatusOK:
		reply.StatusCode = http.StatusBadRequest
	}
	return bearer.Classify(&reply, err)
}
