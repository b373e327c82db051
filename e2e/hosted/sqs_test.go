package hosted

import (
	"log/slog"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/scalertest"
	"github.com/backlog-scaler/backlog-scaler/scalers/sqs"
)

func TestSQSOnMoto(t *testing.T) {
	m := startMoto(t)
	t.Run("conformance", m.conforms)
	t.Run("in flight and delayed", m.countsEachState)
	t.Run("a role in another account", m.assumesRole)
}

func (m *moto) conforms(t *testing.T) {
	scalertest.Run(t, scalertest.Harness{
		Scaler: sqs.Scalers()[0],
		NewQueue: func(t *testing.T) scalertest.Queue {
			queueURL := m.newQueue(t)
			return scalertest.Queue{Keys: m.keys(queueURL), Add: func(t *testing.T, n int) { m.send(t, queueURL, n, 0) }}
		},
		Missing: func(*testing.T) map[string]string { return m.keys(m.url + "/123456789012/missing") },
		At:      func(address string) map[string]string { return (&moto{url: "http://" + address}).keys("jobs") },
		// moto has no TLS and checks no login. Distant and Slow are left to the suite's relays.
	})
}

func (m *moto) countsEachState(t *testing.T) {
	queueURL := m.newQueue(t)
	m.send(t, queueURL, 7, 0)
	m.send(t, queueURL, 20, 900)
	taken, err := m.sqs.ReceiveMessage(t.Context(), &awssqs.ReceiveMessageInput{QueueUrl: &queueURL, MaxNumberOfMessages: 3, VisibilityTimeout: 900})
	require.NoError(t, err)
	require.Len(t, taken.Messages, 3)

	read := func(key, value string) (scalertest.Answer, error) {
		keys := m.keys(queueURL)
		keys[key] = value
		return scalertest.NewProbe(t, sqs.Scalers()[0], keys).Read()
	}
	for _, c := range []struct {
		key, value string
		want       float64
	}{{"queueURL", queueURL + "/", 7}, {"scaleOnInFlight", "false", 4}, {"scaleOnDelayed", "true", 27}} {
		got, err := read(c.key, c.value)
		require.NoError(t, err)
		assert.InDelta(t, c.want, got.Value, 0, c.key)
	}
	_, err = read("queueURL", "missing")
	assert.ErrorContains(t, err, "queue missing does not exist")
}

func (m *moto) assumesRole(t *testing.T) {
	const role = "arn:aws:iam::210987654321:role/reader"
	tokens := sts.New(sts.Options{Region: region, BaseEndpoint: &m.url, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")})
	other := &moto{url: m.url, sqs: m.client(aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(tokens, role)))}
	queueURL := other.newQueue(t)
	other.send(t, queueURL, 6, 0)

	read := func(role string) (scalers.Sample, error) {
		named := m.keys(queueURL)
		named["awsRoleArn"], named["awsStsEndpoint"] = role, m.url
		parsed, err := sqs.Scalers()[0].Parse(scalers.Input{Named: named})
		require.NoError(t, err)
		client, err := parsed.Connection.Connect(t.Context(), slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		defer client.Close()
		return client.Read(t.Context(), parsed.Source)
	}
	_, err := read("")
	require.ErrorContains(t, err, "does not exist")
	sample, err := read(role)
	require.NoError(t, err)
	assert.InDelta(t, 6, sample.Backlog(), 0)
}
