// Package azureauth turns a connection's keys into Microsoft Entra ID tokens.
package azureauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/oauth"
)

var (
	tenantName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*$`)
	// These come with status 400, as a refusal does. With the first three, Entra ID could
	// not reach the cluster's OIDC issuer; the others are passing faults of its own.
	outageCode = regexp.MustCompile(`^AADSTS(50166|501661|90061|90006|90012|90024|90033|90090|90091)\b`)
	// A client that asks in a loop, and a tenant that asks too much.
	throttleCode = regexp.MustCompile(`^AADSTS(50196|90055)\b`)
)

// Azure is the keys of an Entra ID login, to embed in a Connection: a service
// principal's secret, or the server's workload identity. The Connection declares
// the admin key serverIdentity itself, and passes it in.
type Azure struct {
	// With serverIdentity, the two ids replace those in the server's environment.
	AzureTenantID     string         `key:"azureTenantID" help:"The directory of an Entra ID login."`
	AzureClientID     string         `key:"azureClientID" help:"The id of the trigger's own service principal. With 'serverIdentity', another identity that trusts the server's service account."`
	AzureClientSecret scalers.Secret `key:"azureClientSecret" help:"The service principal's secret."`
	Cloud             Cloud          `key:"cloud" default:"AzurePublicCloud" help:"Or 'AzureUSGovernmentCloud', 'AzureChinaCloud' or 'Private'."`
	// Authority is an admin's key because what it answers is sent on as a token.
	Authority string `key:"activeDirectoryEndpoint,admin" help:"Another URL for Entra ID."`
}

// Given reports whether any key asks for an Entra ID login.
func (k Azure) Given() bool {
	return k.AzureTenantID != "" || k.AzureClientID != "" || k.AzureClientSecret != ""
}

// Check reports the mistakes in the keys, without I/O.
func (k Azure) Check(serverIdentity bool) error {
	var errs []error
	switch {
	case serverIdentity && k.AzureClientSecret != "":
		errs = append(errs, scalers.KeyErrorf("serverIdentity", "conflicts with azureClientSecret; keep one login").Also("azureClientSecret"))
	case serverIdentity:
	case k.AzureTenantID == "" || k.AzureClientID == "" || k.AzureClientSecret == "":
		errs = append(errs, scalers.KeyErrorf("azureTenantID,azureClientID,azureClientSecret", "give all three, or use a named connection (connectionRef) that sets serverIdentity").Also("serverIdentity"))
	case k.Cloud == Private && k.Authority == "":
		errs = append(errs, scalers.KeyErrorf("cloud", "Private needs a named connection (connectionRef) that sets activeDirectoryEndpoint").Also("activeDirectoryEndpoint,serverIdentity"))
	}
	if k.AzureTenantID != "" && !tenantName.MatchString(k.AzureTenantID) {
		errs = append(errs, scalers.KeyErrorf("azureTenantID", "must be a directory's id or domain name"))
	}
	return errors.Join(errs...)
}

// Tokens returns a source of tokens for a resource, such as
// https://servicebus.azure.net, with or without /.default at its end. Only with
// serverIdentity does it look at the server's environment and token file.
func (k Azure) Tokens(resource string, serverIdentity bool) (*bearer.Source, error) {
	if err := k.Check(serverIdentity); err != nil {
		return nil, err
	}
	var assertionFile string
	if serverIdentity {
		k.AzureTenantID = cmp.Or(k.AzureTenantID, os.Getenv("AZURE_TENANT_ID"))
		k.AzureClientID = cmp.Or(k.AzureClientID, os.Getenv("AZURE_CLIENT_ID"))
		k.Authority = cmp.Or(k.Authority, os.Getenv("AZURE_AUTHORITY_HOST"))
		assertionFile = os.Getenv("AZURE_FEDERATED_TOKEN_FILE")
		if k.AzureTenantID == "" || k.AzureClientID == "" || assertionFile == "" {
			return nil, scalers.KeyErrorf("serverIdentity", "the server has no Azure workload identity; it needs AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_FEDERATED_TOKEN_FILE")
		}
	}
	tokenURL, err := url.JoinPath(cmp.Or(k.Authority, authorities[k.Cloud]), k.AzureTenantID, "oauth2/v2.0/token")
	if err != nil {
		return nil, scalers.KeyErrorf("activeDirectoryEndpoint", "%w", err)
	}
	login := clientcredentials.Config{
		ClientID:     k.AzureClientID,
		ClientSecret: strings.TrimSpace(k.AzureClientSecret.Reveal()),
		TokenURL:     tokenURL,
		Scopes:       []string{strings.TrimSuffix(resource, "/.default") + "/.default"},
		AuthStyle:    oauth2.AuthStyleInParams,
	}
	return bearer.New(func(ctx context.Context) (string, time.Time, error) { return fetch(ctx, login, assertionFile) }), nil
}

// fetch logs in. It reads the assertion each time, since the kubelet rotates it.
func fetch(ctx context.Context, login clientcredentials.Config, assertionFile string) (string, time.Time, error) {
	if assertionFile != "" {
		assertion, err := os.ReadFile(assertionFile)
		if err != nil {
			return "", time.Time{}, err
		}
		login.EndpointParams = url.Values{
			"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
			"client_assertion":      {strings.TrimSpace(string(assertion))},
		}
	}
	return oauth.Fetch(ctx, bearer.HTTPClient(), &login, func(failed *oauth2.RetrieveError) error {
		return classify(failed, fmt.Errorf("HTTP %d from Entra ID: %.300q", failed.Response.StatusCode, strings.TrimSpace(failed.ErrorCode+" "+failed.ErrorDescription)))
	})
}

func classify(failed *oauth2.RetrieveError, err error) error {
	switch {
	case failed.Response.StatusCode == http.StatusTooManyRequests, throttleCode.MatchString(failed.ErrorDescription):
		return &scalers.ThrottledError{RetryAfter: scalers.RetryAfter(failed.Response.Header), Err: err}
	case outageCode.MatchString(failed.ErrorDescription):
		return err
	}
	return oauth.Classify(failed, err)
}
