// Package sqs scales on the messages in an Amazon SQS queue.
package sqs

import (
	"regexp"
	"strconv"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// Scalers returns the package's scaler types.
func Scalers() []scalers.Scaler {
	return []scalers.Scaler{scalers.New[connection, config]("aws-sqs-queue").WithMigration(migration)}
}

var migration = scalers.Migration{
	Cloud: true, Defaults: map[string]string{"queueLength": "5", "scaleOnInFlight": "true", "scaleOnDelayed": "false"},
	Identities: map[string]string{"aws": ""}, AuthFirst: []string{"awsAccessKeyID", "awsSecretAccessKey", "awsSessionToken", "awsRoleArn"}, EnvFirst: []string{"queueURL"},
	KeepCount: func(d scalers.Draft, _ string) error {
		if counted, err := strconv.ParseBool(d.Seen("scaleOnInFlight")); err == nil && !counted {
			d.LeaveOutInFlight()
		}
		return nil
	},
	StandIns: func(key string, seen map[string]string) []string {
		return map[string][]string{"awsRegion": regionInURL.FindAllString(seen["queueURL"], 1)}[key]
	},
}

var regionInURL = regexp.MustCompile(`\b[a-z]{2}(-[a-z]+)+-\d+\b`)
