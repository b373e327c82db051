package agent

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// writeIndex lays out equal batches as Kafka does: one gets an entry when over
// 4 KiB have passed since the last.
func writeIndex(batches, records, batchBytes int64) []byte {
	var entries []byte
	var since int64
	for i := range batches {
		if since > 4096 {
			entries = binary.BigEndian.AppendUint32(entries, uint32((i+1)*records-1))
			entries = binary.BigEndian.AppendUint32(entries, uint32(i*batchBytes))
			since = 0
		}
		since += batchBytes
	}
	return entries
}

func loadIndex(s segment, size int64, entries []byte) *index {
	ix := &index{segment: s, logSize: size}
	ix.load(bytes.NewReader(entries), int64(len(entries)))
	return ix
}

func TestOffsetAt(t *testing.T) {
	for name, c := range map[string]struct{ records, batchBytes, within int64 }{
		"one large record a batch": {1, 100_000, 0},
		"large batches":            {500, 1 << 20, 0},
		"small batches":            {2, 200, 2 * 4200 / 200},
	} {
		for _, active := range []bool{false, true} {
			const batches, base = 1000, 7_000_000_000
			entries := writeIndex(batches, c.records, c.batchBytes)
			if active {
				entries = append(entries, make([]byte, 1<<16)...)
			}
			ix := loadIndex(segment{base: base, next: base + batches*c.records, active: active}, batches*c.batchBytes, entries)
			for i := range int64(batches + 1) {
				require.InDelta(t, base+i*c.records, ix.offsetAt(i*c.batchBytes), float64(c.within), "%s: batch %d, active %v", name, i, active)
			}
		}
	}
}

func TestOffsetAtWithoutEntries(t *testing.T) {
	assert.EqualValues(t, 125, loadIndex(segment{base: 100, next: 200}, 4000, nil).offsetAt(1000))
	assert.EqualValues(t, 100, loadIndex(segment{base: 100, active: true}, 4000, make([]byte, 80)).offsetAt(4000))
}

func TestCoalesceKeepsTotalsAndWideGaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var spans []span
	var at, cold int64
	for i := range 5000 {
		if i == 2500 {
			at += 1 << 30
		}
		length := 1 + random.Int64N(50)
		spans = append(spans, span{from: at, to: at + length, cold: length, bytes: 3 * length})
		at, cold = at+length+1+random.Int64N(500), cold+length
	}
	joined := coalesce(spans)
	assert.LessOrEqual(t, len(joined), mostSpans)
	var total span
	for _, s := range joined {
		assert.Less(t, s.to-s.from, int64(1<<30))
		total.cold, total.bytes = total.cold+s.cold, total.bytes+s.bytes
	}
	assert.Equal(t, span{cold: cold, bytes: 3 * cold}, total)
}

func FuzzIndex(f *testing.F) {
	f.Add(writeIndex(20, 3, 5000), uint32(100_000), uint32(60), []byte{3, 9, 40, 1}, false)
	f.Add(append(writeIndex(9, 1, 5000), make([]byte, 21)...), uint32(45_000), uint32(0), []byte{0, 255}, true)
	f.Add(bytes.Repeat([]byte{0xff, 0, 0x80}, 11), uint32(1), uint32(1), []byte{0, 1}, false)
	f.Fuzz(func(t *testing.T, entries []byte, size, records uint32, steps []byte, active bool) {
		s := segment{base: 1 << 40, next: 1<<40 + int64(records), active: active}
		var pages []span
		for at, unit := int64(0), int64(size)/256+1; len(steps) >= 2; steps = steps[2:] {
			from := at + int64(steps[0])*unit
			if at = min(from+int64(steps[1])*unit, int64(size)); from < at {
				pages = append(pages, span{from: from, to: at, cold: at - from, bytes: at - from})
			}
		}
		reached := s.base
		for _, got := range loadIndex(s, int64(size), entries).offsets(pages) {
			if got.from < reached || got.to <= got.from || !active && got.to > s.next || got.cold < 1 || got.cold > got.to-got.from {
				t.Fatalf("%+v after offset %d in %+v", got, reached, s)
			}
			reached = got.to
		}
	})
}
