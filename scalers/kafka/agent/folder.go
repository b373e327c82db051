package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"

	agentv1 "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/agent/v1"
)

// logName matches a replica's folder. Those that are being moved or deleted end
// in a word, and do not match.
var logName = regexp.MustCompile(`^([A-Za-z0-9._-]+)-([0-9]{1,9})$`)

// An identity is the broker that a log folder was formatted for.
type identity struct {
	broker  int32
	cluster string
}

// scan reports on all the folders, or fails: part of a broker would look like
// a broker with more room in its cache.
func scan(folders []string) (*agentv1.GetResidencyResponse, error) {
	report := &agentv1.GetResidencyResponse{FreeBytes: freeMemory()}
	var first identity
	seen := map[string]bool{}
	for i, folder := range folders {
		id, logs, err := scanFolder(folder)
		if err != nil {
			return nil, fmt.Errorf("log folder %s: %w", folder, err)
		}
		if i == 0 {
			first = id
		} else if id != first {
			return nil, fmt.Errorf("the log folders %s and %s belong to different brokers", folders[0], folder)
		}
		for _, log := range logs {
			// A replica that moves between folders during the scan can be met twice.
			if name := fmt.Sprint(log.GetTopic(), "-", log.GetPartition()); !seen[name] {
				seen[name] = true
				report.Logs = append(report.Logs, log)
			}
		}
	}
	report.BrokerId, report.ClusterId = first.broker, first.cluster
	return report, nil
}

func scanFolder(folder string) (identity, []*agentv1.Log, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return identity{}, nil, err
	}
	defer root.Close()
	id, err := readIdentity(root)
	if err != nil {
		return id, nil, err
	}
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return id, nil, err
	}
	var logs []*agentv1.Log
	for _, entry := range entries {
		match := logName.FindStringSubmatch(entry.Name())
		if match == nil || !entry.IsDir() {
			continue
		}
		log, err := scanLog(root, entry.Name())
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return id, nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
		partition, _ := strconv.ParseInt(match[2], 10, 32) // nine digits always fit
		log.Topic, log.Partition = match[1], int32(partition)
		logs = append(logs, log)
	}
	return id, logs, nil
}

// readIdentity reads the file that Kafka writes when it formats a folder.
func readIdentity(root *os.Root) (identity, error) {
	file, _, err := openRegular(root, "meta.properties")
	if errors.Is(err, fs.ErrNotExist) {
		return identity{}, errors.New("has no meta.properties, so it is not one of the broker's log.dirs")
	} else if err != nil {
		return identity{}, err
	}
	defer file.Close()
	if err := checkFileSystem(file); err != nil {
		return identity{}, err
	}
	text, err := io.ReadAll(io.LimitReader(file, 64<<10))
	if err != nil {
		return identity{}, err
	}
	id := identity{broker: -1}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, "=")
		switch value = strings.TrimSpace(value); strings.TrimSpace(key) {
		case "cluster.id":
			id.cluster = strings.ToValidUTF8(value, "?")
		case "node.id", "broker.id":
			if broker, err := strconv.ParseInt(value, 10, 32); err == nil {
				id.broker = int32(broker)
			}
		}
	}
	if id.broker < 0 {
		return id, errors.New("meta.properties gives no node.id or broker.id")
	}
	return id, nil
}

// openRegular opens a file and returns its size. Anything but a regular file
// counts as missing.
func openRegular(root *os.Root, name string) (*os.File, int64, error) {
	if info, err := root.Lstat(name); err != nil {
		return nil, 0, err
	} else if !info.Mode().IsRegular() {
		return nil, 0, fs.ErrNotExist
	}
	file, err := root.Open(name)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}
