package cluster

import (
	"reflect"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fill gives every list so many items, and every record so many tagged fields.
func fill(v reflect.Value, items, tags int) {
	if unknown, ok := v.Addr().Interface().(*kmsg.Tags); ok {
		for i := range tags {
			unknown.Set(uint32(100+i), nil)
		}
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), items, tags)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), items, tags)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), items, items))
		for i := range items {
			fill(v.Index(i), items, tags)
		}
	case reflect.String:
		v.SetString("text")
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		v.SetInt(-2)
	}
}

func encodedReply(key kmsg.Key, version int16, items, tags int) []byte {
	reply := key.Response()
	fill(reflect.ValueOf(reply).Elem(), items, tags)
	reply.SetVersion(version)
	return reply.AppendTo(nil)
}

func emptyReply(key kmsg.Key, version int16) kmsg.Response {
	reply := key.Response()
	reply.SetVersion(version)
	return reply
}

func TestLayoutsAgreeWithTheDecoder(t *testing.T) {
	for key, layout := range layouts {
		for version := range layout.newest + 1 {
			reply := emptyReply(key, version)
			for _, body := range [][]byte{reply.AppendTo(nil), encodedReply(key, version, 0, 0), encodedReply(key, version, 2, 1)} {
				c := &cursor{rest: body, version: version, flexible: reply.IsFlexible()}
				layout.walk(c)
				assert.True(t, !c.broken && len(c.rest) == 0, "%s v%d", key.Name(), version)
				_, err := decodedSize(reply, body[:len(body)-1])
				assert.ErrorIs(t, err, errMalformed, "%s v%d", key.Name(), version)
			}
		}
	}
}

// This test is not parallel, so the allocations that it sees are its own.
func TestDecodedSizeCoversWhatDecodingAllocates(t *testing.T) {
	for key, layout := range layouts {
		for tags := range 2 {
			reply, body := emptyReply(key, layout.newest), encodedReply(key, layout.newest, 6, tags)
			size, err := decodedSize(reply, body)
			require.NoError(t, err)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			require.NoError(t, reply.ReadFrom(body))
			runtime.ReadMemStats(&after)
			// The allocator rounds sizes up, and under the race detector append(nil, make(...)...) allocates twice.
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2.5*float64(size)+16<<10), key.Name())
		}
	}
}

func FuzzLayouts(f *testing.F) {
	for key, layout := range layouts {
		f.Add(key.Int16(), encodedReply(key, layout.newest, 1, 1))
	}
	f.Fuzz(func(t *testing.T, key int16, body []byte) {
		if layout, ok := layouts[kmsg.Key(key)]; ok {
			size, _ := decodedSize(emptyReply(kmsg.Key(key), layout.newest), body)
			require.True(t, 0 <= size && size <= tagBytes*len(body))
		}
	})
}
