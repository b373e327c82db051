package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

var nsqScaler = scalers.New[connection, config]("nsq")

// connection locates the broker. Triggers with equal connections share a client.
type connection struct {
	Address string `key:"nsqdHTTPAddress,required" help:"The 'host:port' of nsqd's HTTP API."`
}

func (c connection) Connect(context.Context, *slog.Logger) (scalers.Client, error) {
	return client{scalers.NewHTTPClient(nil), c.Address}, nil
}

// config says what to measure and how to scale on it.
type config struct {
	Topic     string  `key:"topic,required" help:"The topic."`
	Channel   string  `key:"channel,required" help:"The topic's channel to measure."`
	Threshold float64 `key:"depthThreshold" default:"10" above:"0" help:"The depth for one replica."`
}

func (c config) Trigger(connection) (scalers.Trigger, error) {
	return scalers.Trigger{Source: channel{c.Topic, c.Channel}, Metrics: []scalers.Metric{{Name: "nsq", Target: c.Threshold}}}, nil
}

// channel is the source. Triggers with equal sources share a sample.
type channel struct{ topic, name string }

func (c channel) String() string { return c.topic + "/" + c.name }

type client struct {
	http    *http.Client
	address string
}

func (c client) Close() error { c.http.CloseIdleConnections(); return nil }

func (c client) Read(ctx context.Context, source scalers.Source) (scalers.Sample, error) {
	query := url.Values{"format": {"json"}, "topic": {source.(channel).topic}, "channel": {source.(channel).name}}
	var stats struct {
		Topics []struct {
			Channels []struct {
				Depth    float64 `json:"depth"`
				InFlight float64 `json:"in_flight_count"`
			}
		}
	}
	if err := scalers.GetJSON(ctx, c.http, url.URL{Scheme: "http", Host: c.address, Path: "/stats", RawQuery: query.Encode()}, &stats); err != nil {
		return scalers.Sample{}, err
	}
	if len(stats.Topics) != 1 || len(stats.Topics[0].Channels) != 1 {
		return scalers.Sample{}, fmt.Errorf("nsqd has no channel %q", source) // unknown is never zero
	}
	found := stats.Topics[0].Channels[0]
	return scalers.Sample{Waiting: found.Depth, InFlight: scalers.Known(found.InFlight)}, nil
}
