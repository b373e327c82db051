package sqs

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/awsauth"
)

// maxReply is far above the three counts that a reply holds.
const maxReply = 64 << 10

type connection struct {
	Region         string `key:"awsRegion,required,open" example:"us-east-1" help:"The queue's region. A trigger may add it to a named connection that has none."`
	Endpoint       string `key:"awsEndpoint" example:"https://broker.invalid|http://broker.invalid" help:"Another URL for SQS, such as a VPC endpoint or an emulator."`
	ServerIdentity bool   `key:"serverIdentity,admin" help:"Log in as the server: IRSA, EKS Pod Identity, or whatever else the SDK's default chain finds."`
	awsauth.AWS
	scalers.TLS
}

func (c connection) Validate() error {
	_, err := c.tlsConfig()
	return errors.Join(c.Check(c.Region, c.ServerIdentity), err)
}

func (c connection) tlsConfig() (*tls.Config, error) {
	if c.Endpoint == "" {
		return c.Config(true, "awsEndpoint")
	}
	endpoint, err := url.Parse(c.Endpoint)
	if err != nil || endpoint.Host == "" || endpoint.User != nil || (endpoint.Scheme != "http" && endpoint.Scheme != "https") {
		return nil, scalers.KeyErrorf("awsEndpoint", "must be an http or https URL without a login")
	}
	config, err := c.Config(endpoint.Scheme == "https", "awsEndpoint")
	if config != nil && endpoint.Scheme == "http" {
		return nil, scalers.KeyErrorf("tls", "is enable, but awsEndpoint is an http URL").Also("awsEndpoint")
	}
	return config, err
}

func (c connection) Connect(ctx context.Context, _ *slog.Logger) (scalers.Client, error) {
	tlsConfig, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	credentials, err := c.Credentials(ctx, c.Region, c.ServerIdentity)
	if err != nil {
		return nil, err
	}
	httpClient := scalers.HTTPOptions{MaxReplyBytes: maxReply}.Client(tlsConfig)
	options := awssqs.Options{Region: c.Region, Credentials: credentials, HTTPClient: httpClient, Retryer: quickRetry()}
	if c.Endpoint != "" {
		options.BaseEndpoint = &c.Endpoint
	}
	return &client{api: awssqs.New(options), http: httpClient}, nil
}

// quickRetry tries a passing fault once more, well within a read's deadline.
// Throttling and refused logins are left to the server's back-off.
func quickRetry() aws.Retryer {
	never := retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
		if throttled(err) || errors.Is(err, scalers.ErrLogin) {
			return aws.FalseTernary
		}
		return aws.UnknownTernary
	})
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.MaxBackoff = 2, 200*time.Millisecond
		o.Retryables = append([]retry.IsErrorRetryable{never}, o.Retryables...)
	})
}
