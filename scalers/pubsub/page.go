package pubsub

import (
	"fmt"
	"iter"
	"regexp"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// What two bytes of a reply can cost once decoded, and how deep its messages may nest.
const (
	itemBytes    = 256
	messageBytes = 96
	maxDepth     = 16
)

var regionName = regexp.MustCompile(`^[a-z][a-z0-9/-]{1,99}$`)

// decodePage returns a page that is whole, and counts it against memory first.
func decodePage(data []byte, memory *scalers.Reply) (*monitoringpb.ListTimeSeriesResponse, error) {
	page := new(monitoringpb.ListTimeSeriesResponse)
	if err := memory.Grow(len(data) + decodedSize(data, page.ProtoReflect().Descriptor(), maxDepth)); err != nil {
		return nil, err
	}
	if err := (proto.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal(data, page); err != nil {
		return nil, fmt.Errorf("the reply is malformed: %w", err)
	}
	if failures := page.GetExecutionErrors(); len(failures) > 0 {
		return nil, fmt.Errorf("the data from Cloud Monitoring may be incomplete: %.300q", failures[0].GetMessage())
	}
	if region := unreachable(page); region != "" {
		return nil, fmt.Errorf("the data from Cloud Monitoring may be incomplete: the region %s is unreachable", region)
	}
	return page, nil
}

// unreachable returns the first entry of the reply's list of that name. Google's REST
// reference has the list, but its published protobuf has neither the field nor its number.
// It is the only field missing there, so an unknown field that names a region is taken for it.
func unreachable(page *monitoringpb.ListTimeSeriesResponse) string {
	for _, value := range delimitedFields(page.ProtoReflect().GetUnknown()) {
		if regionName.Match(value) {
			return string(value)
		}
	}
	return ""
}

// decodedSize estimates the memory that a message will take beyond its bytes.
func decodedSize(data []byte, message protoreflect.MessageDescriptor, depth int) (size int) {
	for number, value := range delimitedFields(data) {
		switch field := message.Fields().ByNumber(number); {
		case field == nil, depth == 0:
		case field.Message() == nil && field.IsList():
			size += messageBytes + 8*len(value) // packed numbers can be a byte each
		case field.Message() == nil:
		case field.Cardinality() == protoreflect.Repeated:
			size += itemBytes + decodedSize(value, field.Message(), depth-1)
		default:
			size += messageBytes + decodedSize(value, field.Message(), depth-1)
		}
	}
	return size
}

// delimitedFields yields a message's strings, messages and packed lists, up to its first flaw.
func delimitedFields(data []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(data) > 0 {
			number, kind, length := protowire.ConsumeField(data)
			if length < 0 {
				return
			}
			if kind == protowire.BytesType {
				_, _, tagLength := protowire.ConsumeTag(data)
				if value, _ := protowire.ConsumeBytes(data[tagLength:]); !yield(number, value) {
					return
				}
			}
			data = data[length:]
		}
	}
}
