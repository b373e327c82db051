// Package msk is the Kafka scaler with Amazon MSK's IAM login added. It is a
// package of its own because it links the AWS SDK.
package msk

import (
	"context"
	"errors"
	"log/slog"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/awsauth"
)

// Scalers returns the scaler types to list in place of kafka.Scalers.
func Scalers() []scalers.Scaler {
	types := kafka.Scalers()
	for i, plain := range types {
		types[i] = scalers.New[Connection, Config](plain.Type()).WithMigration(plain.Migration()).WithDetails(plain.Details()...)
	}
	return types
}

// Connection is Kafka's connection keys, and those of an AWS login.
type Connection struct {
	kafka.Connection
	awsauth.AWS
	Region         string `key:"awsRegion" example:"us-east-1" help:"The MSK cluster's region."`
	ServerIdentity bool   `key:"serverIdentity,admin" help:"Log in to MSK with the server's own AWS identity."`
}

// Validate implements scalers.Validator.
func (c *Connection) Validate() error {
	var err error
	if c.UsesMSK() {
		err = c.Check(c.Region, c.ServerIdentity)
	} else if c.Given() || c.ServerIdentity || c.Region != "" {
		err = scalers.KeyErrorf("saslTokenProvider", "the AWS keys and serverIdentity need aws_msk_iam")
	}
	return errors.Join(c.Connection.Validate(), err)
}

// Connect implements scalers.Connection.
func (c Connection) Connect(ctx context.Context, log *slog.Logger) (scalers.Client, error) {
	if !c.UsesMSK() {
		return c.Connection.Connect(ctx, log)
	}
	credentials, err := c.Credentials(ctx, c.Region, c.ServerIdentity)
	if err != nil {
		return nil, err
	}
	// A token is signed locally, so each login can have a new one.
	return c.ConnectWith(ctx, log, func(ctx context.Context) (string, error) {
		token, _, err := signer.GenerateAuthTokenFromCredentialsProvider(ctx, c.Region, credentials)
		return token, err
	})
}

// Config is Kafka's other keys.
type Config struct{ kafka.Config }

// Trigger implements scalers.Config.
func (c Config) Trigger(conn Connection) (scalers.Trigger, error) {
	return c.Config.Trigger(conn.Connection)
}
