package kafka

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kafka/pagecache"
)

type keys = map[string]string

func parse(extra keys) (scalers.Parsed, error) {
	all := keys{"bootstrapServers": "a:9092", "consumerGroup": "billing", "topic": "orders"}
	maps.Copy(all, extra)
	return Scalers()[0].Parse(scalers.Input{Metadata: all})
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct {
		keys keys
		want string
	}{
		{keys{"lagTreshold": "500"}, "lagThreshold"},
		{keys{"lagThreshold": "0"}, "lagThreshold: is 0"},
		{keys{"bootstrapServers": "kafka"}, "is not host:port"},
		{keys{"bootstrapServers": "SASL_SSL://kafka:9092"}, "is not host:port"},
		{keys{"bootstrapServers": "kafka:70000"}, "is not host:port"},
		{keys{"consumerGroup": strings.Repeat("g", 40000)}, "consumerGroup: is longer"},
		{keys{"topic": "a,b.*"}, "a regular expression goes in topicPattern"},
		{keys{"topic": "a b"}, "is not a topic's name"},
		{keys{"topic": ","}, "topic:"},
		{keys{"topicPattern": "a.*"}, "conflicts with topic"},
		{keys{"topic": "", "topicPattern": "*-orders"}, "topicPattern:"},
		{keys{"topic": "", "topicPattern": strings.Repeat("a", 2000)}, "is longer than"},
		{keys{"sasl": "aws_msk_iam"}, "tls: must be enable"},
		{keys{"version": "new"}, "version:"},
		{keys{"tls": "enable,disable"}, "must be enable or disable"},
		{keys{"offsetResetPolicy": "oldest"}, "not one of latest, earliest"},
		{keys{"partitionLimitation": "5-2"}, "runs backwards"},
		{keys{"partitionLimitation": "1-2-3"}, "not a partition or a range"},
		{keys{"partitionLimitation": "2147483648"}, "not a partition or a range"},
		{keys{"topic": "", "partitionLimitation": "1"}, "partitionLimitation: needs topic"},
		{keys{"topic": "", "limitToPartitionsWithLag": "true"}, "limitToPartitionsWithLag: needs topic"},
		{keys{"topic": "", "ensureEvenDistributionOfPartitions": "true"}, "ensureEvenDistributionOfPartitions: needs topic"},
		{keys{"limitToPartitionsWithLag": "true", "allowIdleConsumers": "true"}, "conflicts with allowIdleConsumers"},
		{keys{"limitToPartitionsWithLag": "true", "ensureEvenDistributionOfPartitions": "true"}, "conflicts with ensureEven"},
		{keys{"username": "u", "password": "secret"}, "need a mechanism"},
		{keys{"sasl": "scram_sha512", "username": "u"}, "needs both"},
		{keys{"sasl": "oauthbearer", "username": "u", "password": "secret"}, "oauthTokenEndpointUri:"},
		{keys{"sasl": "oauthbearer", "oauthExtensions": "auth=x"}, "oauthExtensions:"},
		{keys{"sasl": "oauthbearer", "oauthExtensions": "a=x\x01auth=y"}, "oauthExtensions:"},
		{keys{"sasl": "oauthbearer", "saslTokenProvider": "aws_msk_iam"}, "tls: must be enable"},
		{keys{"sasl": "gssapi", "username": "u", "realm": "R", "password": "secret"}, "kerberosConfigPath: sasl: gssapi needs it"},
		{keys{"sasl": "gssapi", "kerberosConfig": "[libdefaults]"}, "give kerberosConfigPath"},
		{keys{"sasl": "gssapi", "keytabPath": "scaler.keytab"}, "only a named connection"},
		{keys{"sasl": "gssapi", "ccacheName": "cache"}, "give ccachePath"},
	} {
		_, err := parse(c.keys)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestAPasswordInAnAddressIsRefusedAndNotQuoted(t *testing.T) {
	for _, address := range []string{"user:hunter2@kafka:9092", "hunter2@kafka:9092", "user:hunter2,b:1@kafka:9092", "a:9092,hunter2", "kafka://user:hunter2@kafka:9092"} {
		for _, wrong := range []keys{{"bootstrapServers": address}, {"pageCacheAgent": "0=" + address}} {
			_, err := parse(wrong)
			require.Error(t, err, address)
			if wrong["bootstrapServers"] != "" {
				assert.NotContains(t, err.Error(), "hunter2")
			}
		}
	}
}

func TestMistakesThatDependOnAnUnseenValueAreLeftOut(t *testing.T) {
	parse := func(topic string) error {
		_, err := Scalers()[0].Parse(scalers.Input{
			Metadata: keys{"consumerGroup": "billing", "topic": topic, "tls": "enable"},
			Unknown:  keys{"bootstrapServers": "stand-in", "ca": "stand-in"},
		})
		return err
	}
	require.NoError(t, parse("orders"))
	require.ErrorContains(t, parse("orders refunds"), "is not a topic's name")
}

func TestWhatIsShared(t *testing.T) {
	base, err := parse(keys{"bootstrapServers": "a:9092,b:9092", "partitionLimitation": "1-3"})
	require.NoError(t, err)
	same, err := parse(keys{
		"bootstrapServers": " b:9092, a:9092, b:9092\n", "tls": "disable", "sasl": "none", "username": "unused",
		"version": "1.0.0", "fullMetadata": "false", "topic": "orders, orders,", "lagThreshold": "99", "partitionLimitation": "3, 1 - 2,",
	})
	require.NoError(t, err)
	assert.Equal(t, base.Connection, same.Connection)
	assert.Equal(t, base.Source, same.Source)
	assert.Equal(t, "group billing on orders, partitions 1-3", same.Source.String())
}

func FuzzRanges(f *testing.F) {
	for _, text := range []string{"1,4-6", "0-2000000000", "7,0-3,2-8", "2147483647,0", "-1", ","} {
		f.Add(text, int32(5))
	}
	f.Fuzz(func(t *testing.T, text string, partition int32) {
		var r, again Ranges
		if r.UnmarshalText([]byte(text)) != nil {
			return
		}
		named := false
		for item := range strings.SplitSeq(text, ",") {
			s, err := parseSpan(item)
			named = named || err == nil && s.first <= partition && partition <= s.last
		}
		require.Equal(t, named, r.contains(partition))
		require.NoError(t, again.UnmarshalText([]byte(r.String())))
		require.Equal(t, r, again)
	})
}

func TestCacheKeysReachTheSource(t *testing.T) {
	parsed, err := parse(keys{"pageCacheBytes": "1Gi"})
	require.NoError(t, err)
	assert.Equal(t, &pagecache.Rules{EvictionMargin: 2 * time.Minute, DiskLagWeight: 2}, parsed.Source.(*source).cache)
	parsed, err = parse(keys{"pageCacheBytes": "1Gi", "evictionMargin": "0", "maxCatchUpBytesPerSecond": "100Mi"})
	require.NoError(t, err)
	assert.Equal(t, &pagecache.Rules{DiskLagWeight: 2, MaxCatchUpBytesPerSecond: 100 << 20}, parsed.Source.(*source).cache)
}
