// Package awsauth turns a connection's keys into AWS credentials.
package awsauth

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
)

const (
	// expiryMargin keeps the SDK from signing for a role with credentials that are about to expire.
	expiryMargin = time.Minute
	// assumedLife is how long credentials that state no expiry are kept.
	assumedLife = time.Hour
)

var regionName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// AWS is the keys of an AWS login, to embed in a Connection. The Connection
// declares awsRegion and the admin key serverIdentity itself, and passes them in.
type AWS struct {
	AccessKeyID     string         `key:"awsAccessKeyID" alias:"awsAccessKeyId" help:"The id of the trigger's own AWS access key."`
	SecretAccessKey scalers.Secret `key:"awsSecretAccessKey" help:"That key's secret."`
	SessionToken    scalers.Secret `key:"awsSessionToken" help:"The token of a temporary key."`
	// RoleARN is assumed with the keys above, or with the server's identity.
	RoleARN       string `key:"awsRoleArn" example:"arn:aws:iam::123456789012:role/stand-in" help:"A role to assume with that key, or with the server's identity. Under EKS Pod Identity, the login and the role's trust policy also need 'sts:TagSession'."`
	ExternalID    string `key:"awsExternalID" help:"The external id that the role asks for."`
	STSEndpoint   string `key:"awsStsEndpoint,admin" help:"Another URL for assuming 'awsRoleArn'."`
	IdentityOwner string `key:"identityOwner" default:"pod" enum:"pod,operator" help:"'operator' is accepted only with 'serverIdentity'."`
}

// Given reports whether any key asks for an AWS login.
func (k AWS) Given() bool {
	return k.hasKeys() || k.RoleARN != "" || k.ExternalID != "" || k.IdentityOwner == "operator"
}

func (k AWS) hasKeys() bool {
	return k.AccessKeyID != "" || k.SecretAccessKey != "" || k.SessionToken != ""
}

// Check reports the mistakes in the keys, without I/O.
func (k AWS) Check(region string, serverIdentity bool) error {
	var errs []error
	if !regionName.MatchString(region) {
		errs = append(errs, scalers.KeyErrorf("awsRegion", "%.64q is not the name of a region, such as eu-west-1", region))
	}
	switch {
	case serverIdentity && k.hasKeys():
		errs = append(errs, scalers.KeyErrorf("serverIdentity", "conflicts with awsAccessKeyID, awsSecretAccessKey and awsSessionToken; keep one login").Also("awsAccessKeyID,awsSecretAccessKey,awsSessionToken"))
	case serverIdentity:
	case k.IdentityOwner == "operator":
		errs = append(errs, scalers.KeyErrorf("identityOwner", "operator means the server's own identity; use a named connection (connectionRef) that sets serverIdentity").Also("serverIdentity"))
	case k.AccessKeyID == "" || k.SecretAccessKey == "":
		errs = append(errs, scalers.KeyErrorf("awsAccessKeyID,awsSecretAccessKey", "give both, or use a named connection (connectionRef) that sets serverIdentity").Also("serverIdentity"))
	}
	if k.RoleARN != "" && !arn.IsARN(k.RoleARN) {
		errs = append(errs, scalers.KeyErrorf("awsRoleArn", "must look like arn:aws:iam::123456789012:role/name"))
	}
	if k.RoleARN == "" && k.ExternalID != "" {
		errs = append(errs, scalers.KeyErrorf("awsExternalID", "needs awsRoleArn").Also("awsRoleArn"))
	}
	return errors.Join(errs...)
}

// Credentials returns a provider that caches and renews credentials, and needs
// no closing. Its refusals are a scalers.ErrLogin. Only with serverIdentity does
// it look at the server's environment, files and metadata service.
func (k AWS) Credentials(ctx context.Context, region string, serverIdentity bool) (aws.CredentialsProvider, error) {
	if err := k.Check(region, serverIdentity); err != nil {
		return nil, err
	}
	base := aws.Config{
		Region:     region,
		HTTPClient: bearer.HTTPClient(),
		Credentials: credentials.NewStaticCredentialsProvider(k.AccessKeyID,
			strings.TrimSpace(k.SecretAccessKey.Reveal()), strings.TrimSpace(k.SessionToken.Reveal())),
	}
	if serverIdentity {
		var err error
		if base, err = serverConfig(ctx, region); err != nil {
			return nil, fmt.Errorf("loading the server's AWS identity: %w", err)
		}
	}
	if k.RoleARN == "" {
		return renewing(base.Credentials), nil
	}
	return renewing(k.assumeRole(base)), nil
}

// renewing replaces credentials in the background. The SDK's own cache makes a read
// wait for that, and fails it in an outage of STS while the old ones would still do.
func renewing(provider aws.CredentialsProvider) aws.CredentialsProvider {
	return aws.CredentialsProviderFunc(bearer.New(func(ctx context.Context) (aws.Credentials, time.Time, error) {
		if cache, ok := provider.(*aws.CredentialsCache); ok {
			cache.Invalidate()
		}
		found, err := provider.Retrieve(ctx)
		if !found.CanExpire {
			return found, time.Now().Add(assumedLife), classify(err)
		}
		return found, found.Expires, classify(err)
	}).Token)
}

func serverConfig(ctx context.Context, region string) (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithTimeout(bearer.FetchTimeout).WithTransportOptions(bearer.ForServerIdentity)
	return config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithHTTPClient(client), config.WithRetryMaxAttempts(1),
		// EKS Pod Identity would otherwise get a client of its own, which uses HTTP_PROXY.
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = expiryMargin }))
}

func (k AWS) assumeRole(base aws.Config) aws.CredentialsProvider {
	options := sts.Options{Region: base.Region, Credentials: base.Credentials, HTTPClient: base.HTTPClient, Retryer: aws.NopRetryer{}}
	if k.STSEndpoint != "" {
		options.BaseEndpoint = &k.STSEndpoint
	}
	return stscreds.NewAssumeRoleProvider(sts.New(options), k.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.Duration = "backlog-scaler", time.Hour
		if k.ExternalID != "" {
			o.ExternalID = &k.ExternalID
		}
	})
}
