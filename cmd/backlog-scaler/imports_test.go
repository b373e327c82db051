package main

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The rules behind the diagrams in docs/architecture.md.
func TestImportsGoOneWay(t *testing.T) {
	const module = "github.com/backlog-scaler/backlog-scaler/"
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	require.NoError(t, err)
	broker := `^scalers/(kafka|mysql|nats|postgresql|prometheus|pubsub|rabbitmq|redis|servicebus|solace|sqs)|nats-io|sarama|franz-go|go-redis|amqp|pgx`
	for _, rule := range []struct{ name, importers, except, banned string }{
		{"the core knows no broker", `^(internal/|server|scalers$|scalers/(kit|scalertest))`, `^$`, broker},
		{"one package knows Kafka's protocol", `^scalers/kafka`, `/cluster$|/kafkatest$`, `sarama|kmsg`},
		{"the cluster knows no other part of Kafka", `/cluster$`, `^$`, `^scalers/kafka`},
		{"the long poll knows only the cluster", `/longpoll$`, `^$`, `^scalers/kafka($|/pagecache|/internal/survey)`},
		{"the policy does no I/O", `^internal/policy$`, `^$`, `^(os|net|io)|^internal/(?:[^e]|explain)`},
		{"the estimator knows no rule", `^internal/estimate$`, `^$`, `^(os|net|io)|^internal/`},
	} {
		checked := 0
		for line := range strings.Lines(strings.ReplaceAll(string(listing), module, "")) {
			names := strings.Fields(line)
			if !regexp.MustCompile(rule.importers).MatchString(names[0]) || regexp.MustCompile(rule.except).MatchString(names[0]) {
				continue
			}
			checked++
			for _, imported := range names[1:] {
				assert.NotRegexp(t, rule.banned, imported, "%s: %s", rule.name, names[0])
			}
		}
		assert.Positive(t, checked, rule.name)
	}
}
