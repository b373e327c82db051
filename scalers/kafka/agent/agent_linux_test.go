package agent

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentv1 "github.com/backlog-scaler/backlog-scaler/proto/backlogscaler/agent/v1"
)

// A batch holds 10 records, and is no smaller than the kernel's largest pages.
const batchBytes = 2 << 20

func logFolder(t *testing.T, broker int) string {
	folder := t.TempDir()
	text := fmt.Sprintf("#\n#Thu Jan 01\ncluster.id=abc\r\ndirectory.id=x\nnode.id=%d\nversion=1\n", broker)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "meta.properties"), []byte(text), 0o644))
	return folder
}

// writeSegment makes a batch for each letter of pattern. Those marked w are written
// and so cached, and the others are holes, which no file system caches unasked.
func writeSegment(t *testing.T, folder, log string, base int, pattern string) string {
	require.NoError(t, os.MkdirAll(filepath.Join(folder, log), 0o755))
	stem := filepath.Join(folder, log, fmt.Sprintf("%020d", base))
	file, err := os.Create(stem + ".log")
	require.NoError(t, err)
	for i, letter := range pattern {
		if letter == 'w' {
			_, err := file.WriteAt(make([]byte, batchBytes), int64(i)*batchBytes)
			require.NoError(t, err)
		}
	}
	require.NoError(t, file.Truncate(int64(len(pattern))*batchBytes))
	require.NoError(t, file.Close())
	require.NoError(t, os.WriteFile(stem+".index", writeIndex(int64(len(pattern)), 10, batchBytes), 0o644))
	return stem
}

func newAgent(t *testing.T, interval time.Duration, folders ...string) *Agent {
	a, err := New(folders, interval, slog.New(slog.NewTextHandler(t.Output(), nil)))
	require.NoError(t, err)
	return a
}

// describe scans, and gives each log as cached batches of all, and its cold offsets.
func describe(t *testing.T, folders ...string) map[string]string {
	reply, err := newAgent(t, 0, folders...).GetResidency(t.Context(), &agentv1.GetResidencyRequest{})
	require.NoError(t, err)
	assert.EqualValues(t, 7, reply.GetBrokerId())
	assert.Equal(t, "abc", reply.GetClusterId())
	logs := map[string]string{}
	for _, log := range reply.GetLogs() {
		text := fmt.Sprintf("%d/%d", log.GetCachedBytes()/batchBytes, log.GetSizeBytes()/batchBytes)
		for _, c := range log.GetCold() {
			text += fmt.Sprintf(" %d-%d", c.GetFirstOffset(), c.GetEndOffset())
			assert.Equal(t, c.GetRecords()*batchBytes, c.GetBytes()*10)
		}
		logs[fmt.Sprint(log.GetTopic(), "/", log.GetPartition())] = text
	}
	return logs
}

func TestFollowsRollsAndDeletionsInSeveralFolders(t *testing.T) {
	one, two := logFolder(t, 7), logFolder(t, 7)
	oldest := writeSegment(t, one, "my-orders-2-0", 0, "...")
	writeSegment(t, one, "my-orders-2-0", 30, "..w.w")
	writeSegment(t, two, "audit.v1-12", 500, "w")
	want := map[string]string{"my-orders-2/0": "2/8 0-30 30-50 60-70", "audit.v1/12": "1/1"}
	assert.Equal(t, want, describe(t, one, " "+two))
	assert.Equal(t, want, describe(t, one, two), "a scan brings nothing into the cache")

	writeSegment(t, one, "my-orders-2-0", 80, "")
	require.NoError(t, os.Rename(oldest+".log", oldest+".log.deleted"))
	require.NoError(t, os.Rename(filepath.Join(two, "audit.v1-12"), filepath.Join(two, "audit.v1-12.0123abcd-delete")))
	assert.Equal(t, map[string]string{"my-orders-2/0": "2/5 30-50 60-70"}, describe(t, one, two))
}

func TestPreallocatedSegmentAndMissingIndex(t *testing.T) {
	folder := logFolder(t, 7)
	require.NoError(t, os.Remove(writeSegment(t, folder, "a-0", 0, ".www")+".index"))
	writeSegment(t, folder, "a-0", 40, "w.....")
	assert.Equal(t, map[string]string{"a/0": "4/5 0-10"}, describe(t, folder))
}

func TestStaysInsideItsFolders(t *testing.T) {
	folder, outside := logFolder(t, 7), t.TempDir()
	secret := writeSegment(t, outside, "secret-0", 0, "w")
	stem := writeSegment(t, folder, "a-0", 10, ".w")
	require.NoError(t, os.Symlink(filepath.Dir(secret), filepath.Join(folder, "linked-0")))
	require.NoError(t, os.Symlink(secret+".log", filepath.Join(folder, "a-0", fmt.Sprintf("%020d.log", 0))))
	require.NoError(t, unix.Mkfifo(filepath.Join(folder, "a-0", fmt.Sprintf("%020d.log", 5)), 0o644))
	require.NoError(t, os.Remove(stem+".index"))
	require.NoError(t, os.Symlink(secret+".index", stem+".index"))
	assert.Equal(t, map[string]string{"a/0": "1/2"}, describe(t, folder))
}

func TestRefusesWrongFoldersUntilTheyAreRight(t *testing.T) {
	good, empty := logFolder(t, 7), t.TempDir()
	for want, folders := range map[string][]string{
		"no such file":                {good, filepath.Join(empty, "typo")},
		"has no meta.properties":      {empty},
		"belong to different brokers": {good, logFolder(t, 8)},
		"gives no node.id":            {logFolder(t, -1)},
	} {
		_, err := newAgent(t, 0, folders...).GetResidency(t.Context(), nil)
		assert.Equal(t, codes.FailedPrecondition, status.Code(err))
		assert.ErrorContains(t, err, want)
	}

	a := newAgent(t, 0, empty)
	_, err := a.GetResidency(t.Context(), nil)
	require.Error(t, err)
	require.NoError(t, os.Rename(filepath.Join(good, "meta.properties"), filepath.Join(empty, "meta.properties")))
	a.stale = time.Time{}
	_, err = a.GetResidency(t.Context(), nil)
	assert.NoError(t, err)

	_, err = New([]string{" "}, 0, slog.Default())
	assert.ErrorContains(t, err, "names no folder")
}

func TestCallsShareAScan(t *testing.T) {
	folder := logFolder(t, 7)
	a := newAgent(t, time.Hour, folder)
	first, err := a.GetResidency(t.Context(), nil)
	require.NoError(t, err)
	writeSegment(t, folder, "a-0", 0, "w")
	second, err := a.GetResidency(t.Context(), nil)
	require.NoError(t, err)
	assert.Empty(t, second.GetLogs())
	assert.Greater(t, second.GetAge().AsDuration(), first.GetAge().AsDuration())
}

func TestMincoreAloneAgrees(t *testing.T) {
	file, err := os.Open(writeSegment(t, t.TempDir(), "a-0", 0, "w") + ".log")
	require.NoError(t, err)
	defer file.Close()
	const size = window + 5000
	require.NoError(t, os.Truncate(file.Name(), size))
	spans, err := coldPagesByMincore(file, size)
	require.NoError(t, err)
	assert.Equal(t, []span{{from: batchBytes, to: size, cold: size - batchBytes, bytes: size - batchBytes}}, spans)
}

func TestNoticesWhenTheKernelLies(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can stop being a file's owner")
	}
	file, err := os.Open(writeSegment(t, t.TempDir(), "a-0", 0, ".w") + ".log")
	require.NoError(t, err)
	defer file.Close()
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the changed thread ends here
		err := unix.Setfsuid(65534)
		if err == nil {
			_, err = coldPages(file, 2*batchBytes)
		}
		result <- err
	}()
	assert.ErrorIs(t, <-result, errNotOwner)
}
