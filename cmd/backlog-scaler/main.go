// Command backlog-scaler is a KEDA external scaler for queue consumers, with its tools.
package main

import (
	"slices"

	"github.com/alecthomas/kong"

	"github.com/backlog-scaler/backlog-scaler/internal/chart"
	"github.com/backlog-scaler/backlog-scaler/internal/cli"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/agent"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/msk"
	"github.com/backlog-scaler/backlog-scaler/scalers/mysql"
	"github.com/backlog-scaler/backlog-scaler/scalers/nats"
	"github.com/backlog-scaler/backlog-scaler/scalers/postgresql"
	"github.com/backlog-scaler/backlog-scaler/scalers/prometheus"
	"github.com/backlog-scaler/backlog-scaler/scalers/pubsub"
	"github.com/backlog-scaler/backlog-scaler/scalers/rabbitmq"
	"github.com/backlog-scaler/backlog-scaler/scalers/redis"
	"github.com/backlog-scaler/backlog-scaler/scalers/servicebus"
	"github.com/backlog-scaler/backlog-scaler/scalers/solace"
	"github.com/backlog-scaler/backlog-scaler/scalers/sqs"
	"github.com/backlog-scaler/backlog-scaler/server"
)

// version is set when a release is built.
var version = "dev"

type commandLine struct {
	Serve        server.Command `cmd:"" help:"Run the external scaler that KEDA calls."`
	cli.Commands `embed:""`
	Agent        agent.Command    `cmd:"" help:"Report a Kafka broker's page cache, from beside the broker."`
	Version      kong.VersionFlag `help:"Print the version."`
}

func main() { program().Main() }

func program() cli.Program {
	return cli.Program{Name: "backlog-scaler", Version: version, Line: &commandLine{}, Scalers: builtIn(), Plotter: chart.Plotter}
}

// builtIn lists the scalers that this binary offers.
func builtIn() []scalers.Scaler {
	return slices.Concat(
		msk.Scalers(), // Kafka, with MSK IAM
		nats.Scalers(),
		rabbitmq.Scalers(),
		redis.Scalers(),
		postgresql.Scalers(),
		mysql.Scalers(),
		prometheus.Scalers(),
		sqs.Scalers(),
		servicebus.Scalers(),
		pubsub.Scalers(),
		solace.Scalers(),
	)
}
