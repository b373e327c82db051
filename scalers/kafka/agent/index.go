package agent

import (
	"encoding/binary"
	"io"
	"math"
	"sort"
)

// entrySize is two big-endian 32-bit numbers: the last offset of a batch, less
// the segment's base, and the position at which that batch starts.
const entrySize = 8

// An index maps positions in a segment to offsets. It reads only the entries
// that a search visits, and gives offsets inside the segment whatever they hold.
type index struct {
	segment
	logSize int64
	file    io.ReaderAt
	entries int
}

// load finds the entries in a file. An active segment's index is padded with
// zeros, and no real entry has position 0.
func (ix *index) load(file io.ReaderAt, length int64) {
	ix.file = file
	ix.entries = sort.Search(int(min(length/entrySize, math.MaxInt32)), func(i int) bool {
		_, position := ix.entry(i)
		return position == 0
	})
}

// entry returns the offset after the ith indexed batch, and the batch's position.
// Kafka trims the file at a roll, so an entry that is gone reads as padding.
func (ix *index) entry(i int) (after, position int64) {
	var raw [entrySize]byte
	if n, _ := ix.file.ReadAt(raw[:], int64(i)*entrySize); n < entrySize {
		return ix.base, 0
	}
	return ix.base + int64(binary.BigEndian.Uint32(raw[:4])) + 1, int64(binary.BigEndian.Uint32(raw[4:]))
}

// offsetAt estimates the offset at a position, to within a batch or the 4 KiB
// between entries. An indexed batch starts near the offset after the one before.
func (ix *index) offsetAt(position int64) int64 {
	above := sort.Search(ix.entries, func(i int) bool {
		_, p := ix.entry(i)
		return p > position
	})
	above = min(max(above, 1), ix.entries) // the first entry has no batch before it to go by

	lowOffset, lowPosition := ix.base, int64(0)
	highOffset, highPosition := ix.base, ix.logSize
	if above >= 1 {
		highOffset, _ = ix.entry(above - 1)
	}
	if above >= 2 {
		lowOffset, _ = ix.entry(above - 2)
		_, lowPosition = ix.entry(above - 1)
	}
	if above < ix.entries {
		_, highPosition = ix.entry(above)
	} else if !ix.active {
		highOffset = ix.next
	}

	share := 1.0
	if highPosition > lowPosition {
		share = min(max(float64(position-lowPosition)/float64(highPosition-lowPosition), 0), 1)
	}
	offset := max(lowOffset+int64(math.Round(share*float64(highOffset-lowOffset))), ix.base)
	if ix.active {
		return offset
	}
	return min(offset, ix.next)
}

// offsets turns ordered spans of bytes into ordered spans of offsets.
func (ix *index) offsets(pages []span) []span {
	var spans []span
	reached := ix.base
	for _, p := range pages {
		from, to := max(ix.offsetAt(p.from), reached), ix.offsetAt(p.to)
		if to <= from {
			continue
		}
		cold := math.Ceil(float64(to-from) * float64(p.cold) / float64(p.to-p.from))
		spans = append(spans, span{from: from, to: to, cold: min(int64(cold), to-from), bytes: p.bytes})
		reached = to
	}
	return spans
}
