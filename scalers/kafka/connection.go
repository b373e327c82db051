package kafka

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/cluster"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/longpoll"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/internal/survey"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

type (
	// SASL is the keys of a login.
	SASL = cluster.SASL
	// A TokenFunc returns a valid OAUTHBEARER token, for each new socket.
	TokenFunc = cluster.TokenFunc
)

// Connection is the keys that locate a cluster and log in to it.
type Connection struct {
	BootstrapServers []string `key:"bootstrapServers,required" example:"broker.invalid:9092" help:"A list of 'host:port', with no scheme and no login."`
	scalers.TLS
	SASL
	CacheConnection
}

// Validate checks the keys, and makes those of one cluster and login equal
// however they were written.
func (c *Connection) Validate() error {
	var errs []error
	// No item is quoted: a password with a comma in it would be split over several.
	if slices.ContainsFunc(c.BootstrapServers, func(address string) bool { return strings.Contains(address, "@") }) {
		errs = append(errs, scalers.KeyErrorf("bootstrapServers", "takes only host:port; give a login in sasl, username and password"))
	} else if i := slices.IndexFunc(c.BootstrapServers, func(address string) bool { return !kit.IsAddress(address) }); i >= 0 {
		errs = append(errs, scalers.KeyErrorf("bootstrapServers", "item %d is not host:port, such as kafka:9092", i+1))
	}
	slices.Sort(c.BootstrapServers)
	c.BootstrapServers = slices.Compact(c.BootstrapServers)

	config, err := c.Config(false)
	if err == nil && config == nil {
		c.TLS = scalers.TLS{}
		if c.UsesMSK() {
			err = scalers.KeyErrorf("tls", "must be enable for aws_msk_iam").Also("saslTokenProvider")
		}
	}
	return errors.Join(append(errs, err, c.CheckLogin(), c.checkCache())...)
}

// Connect implements scalers.Connection.
func (c Connection) Connect(ctx context.Context, log *slog.Logger) (scalers.Client, error) {
	if c.UsesMSK() {
		return nil, errors.New("saslTokenProvider: aws_msk_iam needs a server that is built with the msk package")
	}
	tokens, err := c.ClientCredentials()
	if err != nil {
		return nil, err
	}
	return c.ConnectWith(ctx, log, tokens)
}

// ConnectWith is Connect with another source of tokens for sasl: oauthbearer.
func (c Connection) ConnectWith(ctx context.Context, log *slog.Logger, tokens TokenFunc) (scalers.Client, error) {
	config, err := c.Config(false)
	if err != nil {
		return nil, err
	}
	sizes, err := c.sizes()
	if err != nil {
		return nil, err
	}
	brokers := cluster.New(c.BootstrapServers, config, c.SASL, tokens, log)
	if _, err := brokers.Load(ctx, []string{}); err != nil {
		brokers.Close()
		return nil, err
	}
	cl := &client{cluster: brokers, poller: longpoll.New(brokers)}
	if c.cacheOn() {
		agents := survey.Agents{TLS: c.agentTLS()}
		if c.PageCacheAgent.given() {
			agents.Address = c.PageCacheAgent.of
		}
		cl.surveyor = survey.New(brokers, sizes, agents)
	}
	return cl, nil
}
