package agent

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"

	agentv1 "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/agent/v1"
)

// A segment is one file of a log.
type segment struct {
	// stem is the file's name without .log.
	stem string
	// base is its first offset, and next the following segment's.
	base, next int64
	// active marks the last segment, which has no next.
	active bool
}

// scanLog reports on one replica's folder.
func scanLog(parent *os.Root, name string) (*agentv1.Log, error) {
	root, err := parent.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	segments, err := listSegments(root)
	if err != nil {
		return nil, err
	}
	log := &agentv1.Log{}
	var cold []span
	for _, s := range segments {
		spans, err := s.scan(root, log)
		// Retention and compaction remove segments at any moment.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		cold = append(cold, spans...)
	}
	for _, s := range coalesce(cold) {
		log.Cold = append(log.Cold, &agentv1.ColdRange{FirstOffset: s.from, EndOffset: s.to, Records: s.cold, Bytes: s.bytes})
	}
	return log, nil
}

// listSegments relies on names of 20 digits, which sort as their numbers do.
func listSegments(root *os.Root) ([]segment, error) {
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return nil, err
	}
	var segments []segment
	for _, entry := range entries {
		stem, isLog := strings.CutSuffix(entry.Name(), ".log")
		if !isLog || len(stem) != 20 || !entry.Type().IsRegular() {
			continue
		}
		base, err := strconv.ParseUint(stem, 10, 62)
		if err != nil {
			continue
		}
		if n := len(segments); n > 0 {
			segments[n-1].next, segments[n-1].active = int64(base), false
		}
		segments = append(segments, segment{stem: stem, base: int64(base), active: true})
	}
	return segments, nil
}

// scan adds the segment's bytes to log, and returns its cold offsets.
func (s segment) scan(root *os.Root, log *agentv1.Log) ([]span, error) {
	file, size, err := openRegular(root, s.stem+".log")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if s.active {
		size = writtenSize(file, size)
	}
	pages, err := coldPages(file, size)
	if err != nil {
		return nil, err
	}
	log.SizeBytes += size
	log.CachedBytes += size
	for _, p := range pages {
		log.CachedBytes -= p.bytes
	}
	switch {
	case len(pages) == 0:
		return nil, nil
	case pages[0].bytes == size && !s.active:
		return []span{{from: s.base, to: s.next, cold: s.next - s.base, bytes: size}}, nil
	}

	// Without its index, which Kafka may be rebuilding, a segment's records
	// count as evenly spread.
	ix := index{segment: s, logSize: size}
	if file, length, err := openRegular(root, s.stem+".index"); err == nil {
		defer file.Close()
		adviseRandom(file)
		ix.load(file, length)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if s.active && pages[len(pages)-1].to == size {
		log.ColdFrom = new(ix.offsetAt(size))
	}
	return ix.offsets(coalesce(pages)), nil
}
