package agent

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// window is the bytes that one mincore call covers.
	window = 256 << 20
	// beyondAnySegment is a position that no segment reaches: Kafka's are below 2 GiB.
	beyondAnySegment = 1 << 36
	zfsMagic         = 0x2fc12fc1
)

var errNotOwner = errors.New("the kernel hides the cache from a user who does not own the segments; run the agent as the broker's user")

func supported() error { return nil }

func checkFileSystem(file *os.File) error {
	var stat unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &stat); err != nil {
		return fmt.Errorf("fstatfs: %w", err)
	}
	if stat.Type == zfsMagic {
		return errors.New("is on ZFS, which keeps its own cache in place of the page cache")
	}
	return nil
}

// freeMemory is 0, the cautious answer, if the kernel does not say.
func freeMemory() int64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 0
	}
	return int64(info.Freeram) * int64(info.Unit)
}

// adviseRandom turns off read-ahead. It is only advice, so it cannot fail us.
func adviseRandom(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_RANDOM) }

// writtenSize leaves out the hole that log.preallocate puts at a segment's end.
func writtenSize(file *os.File, size int64) int64 {
	var end int64
	for end < size {
		data, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return end
		} else if err != nil {
			return size
		}
		if end, err = file.Seek(data, unix.SEEK_HOLE); err != nil {
			return size
		}
	}
	return size
}

// coldPages returns the byte ranges of a file that are not in the page cache.
func coldPages(file *os.File, size int64) ([]span, error) {
	if size == 0 {
		return nil, nil
	}
	// cachestat settles a file that is all in or all out at a fraction of the cost.
	// Kernels before 6.5 lack it, and some sandboxes forbid it.
	page := int64(os.Getpagesize())
	var stat unix.Cachestat_t
	if unix.Cachestat(uint(file.Fd()), &unix.CachestatRange{Len: uint64(size)}, &stat, 0) == nil {
		if stat.Cache == 0 {
			return []span{{to: size, cold: size, bytes: size}}, nil
		} else if int64(stat.Cache)*page >= size {
			return nil, nil
		}
	}
	return coldPagesByMincore(file, size)
}

func coldPagesByMincore(file *os.File, size int64) ([]span, error) {
	page := int64(os.Getpagesize())
	resident := make([]byte, (min(size, window)+page-1)/page)

	// To a caller that it distrusts, mincore says that every page is cached, even
	// one that does not exist.
	if err := mincore(file, beyondAnySegment, resident[:1]); err != nil {
		return nil, err
	} else if resident[0]&1 != 0 {
		return nil, errNotOwner
	}

	var spans []span
	for start := int64(0); start < size; start += window {
		flags := resident[:(min(size-start, window)+page-1)/page]
		if err := mincore(file, start, flags); err != nil {
			return nil, err
		}
		for i, flag := range flags {
			if flag&1 != 0 {
				continue
			}
			from := start + int64(i)*page
			if len(spans) == 0 || spans[len(spans)-1].to != from {
				spans = append(spans, span{from: from})
			}
			last := &spans[len(spans)-1]
			last.to = min(from+page, size)
			last.cold, last.bytes = last.to-last.from, last.to-last.from
		}
	}
	return spans, nil
}

// mincore fills one flag for each page from start. The mapping allows no access,
// so it cannot bring a page in.
func mincore(file *os.File, start int64, flags []byte) error {
	mapping, err := unix.Mmap(int(file.Fd()), start, len(flags)*os.Getpagesize(), unix.PROT_NONE, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("mmap: %w", err)
	}
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapping[0])), uintptr(len(mapping)), uintptr(unsafe.Pointer(&flags[0])))
	if err = unix.Munmap(mapping); errno != 0 {
		return fmt.Errorf("mincore: %w", errno)
	}
	return err
}
