package kafka

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Connection is the keys that locate a cluster and log in to it.
type Connection struct {
	BootstrapServers []string `key:"bootstrapServers,required"`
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
	} else if i := slices.IndexFunc(c.BootstrapServers, func(address string) bool { return !isAddress(address) }); i >= 0 {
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
	return errors.Join(append(errs, err, c.checkLogin(), c.checkCache())...)
}

func isAddress(text string) bool {
	host, port, err := net.SplitHostPort(text)
	return err == nil && host != "" && !strings.ContainsAny(host, "@/ ") && isPort(port)
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// Connect implements scalers.Connection.
func (c Connection) Connect(ctx context.Context, log *slog.Logger) (scalers.Client, error) {
	if c.UsesMSK() {
		return nil, errors.New("saslTokenProvider: aws_msk_iam needs a server that is built with the msk package")
	}
	tokens, err := c.clientCredentials()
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
	cluster := newCluster(c.BootstrapServers, dialer{tls: config, sasl: c.SASL, tokens: tokens}, log)
	if _, err := cluster.load(ctx, []string{}); err != nil {
		cluster.close()
		return nil, err
	}
	return &client{cluster: cluster, push: newPusher(cluster), cache: newPageCache(c, cluster)}, nil
}
