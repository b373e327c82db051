package cluster

import "github.com/twmb/franz-go/pkg/kmsg"

var (
	i8, i16, i32, i64, uuid = fixed(1), fixed(2), fixed(4), fixed(8), fixed(16)

	numbers = values[int32](i32)
	texts   = values[string](text)

	assignmentLayout = record(list[kmsg.AssignmentTopicPartition](uuid, text, numbers))
	commitsLayout    = list[kmsg.OffsetFetchResponseGroupTopic](text, list[kmsg.OffsetFetchResponseGroupTopicPartition](i32, i64, since(5, i32), text, i16))
	topicInfosLayout = list[kmsg.TopicInfo](text, i32, i16, list[kmsg.TopicInfoConfig](text, text))
	taskIDsLayout    = list[kmsg.TaskIDs](text, numbers)
	tasksLayout      = record(taskIDsLayout, taskIDsLayout, taskIDsLayout)
	taskEndsLayout   = list[kmsg.TaskOffset](text, i32, i64)
)

// layouts has the reply to each request that a connection sends.
var layouts = map[kmsg.Key]layout{
	// Every broker has version 0, so it never needs a second try.
	kmsg.ApiVersions: {0, record(i16, list[kmsg.ApiVersionsResponseApiKey](i16, i16, i16))},

	kmsg.Metadata: {10, record(since(3, i32),
		list[kmsg.MetadataResponseBroker](i32, text, i32, since(1, text)),
		since(2, text), since(1, i32),
		list[kmsg.MetadataResponseTopic](i16, text, since(10, uuid), since(1, i8),
			list[kmsg.MetadataResponseTopicPartition](i16, i32, i32, since(7, i32), numbers, numbers, since(5, numbers)),
			since(8, i32)),
		since(8, i32))},

	kmsg.FindCoordinator: {batchedFindCoordinator, record(since(1, i32),
		between(0, 3, i16, since(1, text), i32, text, i32),
		since(4, list[kmsg.FindCoordinatorResponseCoordinator](text, i32, text, i32, i16, text)))},

	kmsg.OffsetFetch: {batchedOffsetFetch, record(since(3, i32),
		between(0, 7, commitsLayout, since(2, i16)),
		since(8, list[kmsg.OffsetFetchResponseGroup](text, commitsLayout, i16)))},

	// From version 5 a new leader gives an error in place of an end that has gone back.
	kmsg.ListOffsets: {localStart, record(since(2, i32),
		list[kmsg.ListOffsetsResponseTopic](text,
			list[kmsg.ListOffsetsResponseTopicPartition](i32, i16, between(0, 0, values[int64](i64)), since(1, i64, i64), since(4, i32))))},

	// Version 12 is the last that names topics, and does not give their ids.
	kmsg.Fetch: {12, record(since(1, i32), since(7, i16, i32),
		list[kmsg.FetchResponseTopic](text,
			list[kmsg.FetchResponseTopicPartition](i32, i16, i64, since(4, i64), since(5, i64),
				since(4, list[kmsg.FetchResponseTopicPartitionAbortedTransaction](i64, i64)), since(11, i32), blob)))},

	kmsg.DescribeGroups: {5, record(since(1, i32),
		list[kmsg.DescribeGroupsResponseGroup](i16, text, text, text, text,
			list[kmsg.DescribeGroupsResponseGroupMember](text, since(4, text), text, text, blob, blob),
			since(3, i32)))},

	kmsg.ConsumerGroupDescribe: {0, record(i32,
		list[kmsg.ConsumerGroupDescribeResponseGroup](i16, text, text, text, i32, i32, text,
			list[kmsg.ConsumerGroupDescribeResponseGroupMember](text, text, text, i32, text, text, texts, text, assignmentLayout, assignmentLayout),
			i32))},

	kmsg.ShareGroupDescribe: {1, record(i32,
		list[kmsg.ShareGroupDescribeResponseGroup](i16, text, text, text, i32, i32, text,
			list[kmsg.ShareGroupDescribeResponseGroupMember](text, text, i32, text, text, texts, assignmentLayout),
			i32))},

	kmsg.DescribeShareGroupOffsets: {shareLag, record(i32,
		list[kmsg.DescribeShareGroupOffsetsResponseGroup](text,
			list[kmsg.DescribeShareGroupOffsetsResponseGroupTopic](text, uuid,
				list[kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition](i32, i64, i32, since(shareLag, i64), i16, text)),
			i16, text))},

	kmsg.DescribeConfigs: {2, record(i32,
		list[kmsg.DescribeConfigsResponseResource](i16, text, i8, text,
			list[kmsg.DescribeConfigsResponseResourceConfig](text, text, i8, i8, i8,
				since(1, list[kmsg.DescribeConfigsResponseResourceConfigConfigSynonym](text, text, i8)))))},

	kmsg.StreamsGroupDescribe: {0, record(i32,
		list[kmsg.StreamsGroupDescribeResponseGroup](i16, text, text, text, i32, i32,
			nullable[kmsg.StreamsGroupDescribeResponseGroupTopology](i32,
				list[kmsg.StreamsGroupDescribeResponseGroupTopologySubtopology](text, texts, texts, topicInfosLayout, topicInfosLayout)),
			list[kmsg.StreamsGroupDescribeResponseGroupMember](text, i32, text, text, text, text, i32, text,
				nullable[kmsg.StreamsGroupDescribeResponseGroupMemberUserEndpoint](text, i16),
				list[kmsg.StreamsGroupDescribeResponseGroupMemberClientTag](text, text),
				taskEndsLayout, taskEndsLayout, tasksLayout, tasksLayout, i8),
			i32))},

	kmsg.ListGroups: {3, record(since(1, i32), i16, list[kmsg.ListGroupsResponseGroup](text, text))},

	kmsg.DescribeLogDirs: {4, record(i32, since(3, i16),
		list[kmsg.DescribeLogDirsResponseDir](i16, text,
			list[kmsg.DescribeLogDirsResponseDirTopic](text, list[kmsg.DescribeLogDirsResponseDirTopicPartition](i32, i64, i64, i8)),
			since(4, i64, i64)))},
}
