package redis

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit"
)

const maxAddresses = 256

// connection is the keys that all six types take.
type connection struct {
	Addresses []string       `key:"address" alias:"addresses" example:"broker.invalid:6379" help:"A list of 'host:port': cluster nodes, or sentinels. One server uses the first."`
	Hosts     []string       `key:"host" alias:"hosts" help:"A list of hosts, added to the addresses."`
	Ports     []string       `key:"port" alias:"ports" help:"A port for each of those hosts."`
	Username  string         `key:"username" help:"The login for data nodes."`
	Password  scalers.Secret `key:"password" help:"Its password."`
	Database  int            `key:"databaseIndex,open" default:"0" min:"0" help:"The database. A cluster has only 0."`
	scalers.TLS
}

// Validate implements scalers.Validator. It folds hosts and ports into Addresses.
func (c *connection) Validate() error {
	_, tlsErr := c.Config(false)
	return errors.Join(tlsErr, c.foldAddresses())
}

// foldAddresses quotes no item in its errors, as a URL may hold a password.
func (c *connection) foldAddresses() error {
	if len(c.Hosts) != len(c.Ports) {
		return scalers.KeyErrorf("host,port", "must be lists of equal length, but have %d and %d items", len(c.Hosts), len(c.Ports))
	}
	const advice = "a URL's parts go in address, username, password, databaseIndex and tls"
	for i, address := range c.Addresses {
		var ok bool
		if c.Addresses[i], ok = canonical(address); !ok {
			return scalers.KeyErrorf("address", "item %d is not host:port; %s", i+1, advice)
		}
	}
	for i, host := range c.Hosts {
		address, ok := canonical(net.JoinHostPort(strings.Trim(host, "[]"), c.Ports[i]))
		if !ok {
			return scalers.KeyErrorf("host,port", "item %d is not a host and a port; %s", i+1, advice)
		}
		c.Addresses = append(c.Addresses, address)
	}
	c.Hosts, c.Ports = nil, nil
	if len(c.Addresses) == 0 || len(c.Addresses) > maxAddresses {
		return scalers.KeyErrorf("address", "give from 1 to %d, or host and port", maxAddresses).Also("host,port")
	}
	return nil
}

// canonical returns host:port with the host in lower case, and whether that is an address.
func canonical(address string) (string, bool) {
	host, port, _ := net.SplitHostPort(address)
	return net.JoinHostPort(strings.ToLower(host), port), kit.IsAddress(address)
}

// sortAddresses lets triggers that list the same servers in another order share a client.
func (c *connection) sortAddresses() {
	slices.Sort(c.Addresses)
	c.Addresses = slices.Compact(c.Addresses)
}

// connect returns a client without any I/O. Sockets open at the first read.
func (c connection) connect(topologyOf func(*nodes) topology) (scalers.Client, error) {
	tlsConfig, err := c.Config(false)
	if err != nil {
		return nil, err
	}
	data := &nodes{login: login{tls: tlsConfig, seeds: c.Addresses, username: c.Username, password: c.Password, database: c.Database}}
	return newClient(data, topologyOf(data)), nil
}

type singleConnection struct{ connection }

// Connect implements scalers.Connection.
func (c singleConnection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	return c.connect(func(*nodes) topology { return single(c.Addresses[0]) })
}

type clusterConnection struct{ connection }

// Validate implements scalers.Validator.
func (c *clusterConnection) Validate() error {
	err := c.connection.Validate()
	c.sortAddresses()
	if c.Database != 0 {
		err = errors.Join(err, scalers.KeyErrorf("databaseIndex", "a Redis cluster has only database 0"))
	}
	return err
}

// Connect implements scalers.Connection.
func (c clusterConnection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	return c.connect(func(data *nodes) topology { return newCluster(data, c.Addresses) })
}

type sentinelConnection struct {
	connection
	Master           string         `key:"sentinelMaster,required" help:"The master's name. Sentinel types only."`
	SentinelUsername string         `key:"sentinelUsername" help:"The login for sentinels. Sentinel types only."`
	SentinelPassword scalers.Secret `key:"sentinelPassword" help:"Its password. Sentinel types only."`
}

// Validate implements scalers.Validator.
func (c *sentinelConnection) Validate() error {
	defer c.sortAddresses()
	return c.connection.Validate()
}

// Connect implements scalers.Connection.
func (c sentinelConnection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	return c.connect(func(data *nodes) topology {
		sentinels := &nodes{login: login{tls: data.tls, seeds: c.Addresses, username: c.SentinelUsername, password: c.SentinelPassword}}
		return newSentinel(sentinels, data, c.Addresses, c.Master)
	})
}
