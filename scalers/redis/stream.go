package redis

import (
	"errors"
	"fmt"
	"sync"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A stream is a stream's entries that one group has not finished. Without a
// group it is all of them.
type stream struct {
	name, group string

	mu    sync.Mutex
	state streamState
	// cursor is the newest entry that a read or a wake has accounted for.
	cursor entryID
}

func (s *stream) String() string {
	if s.group == "" {
		return fmt.Sprintf("stream %q", s.name)
	}
	return fmt.Sprintf("group %q of stream %q", s.group, s.name)
}

func (s *stream) read(r *reader) (scalers.Sample, error) {
	state, err := s.readState(r, s.latest())
	if err != nil {
		return scalers.Sample{}, err
	}
	s.mu.Lock()
	if s.state = state; !state.stream.outline || s.cursor.before(state.stream.newest) {
		s.cursor = state.stream.newest
	}
	s.mu.Unlock()
	return state.sample(s.group), nil
}

func (s *stream) readState(r *reader, before streamState) (streamState, error) {
	if before.quiet() {
		group, err := s.askWithGroup(r)
		if err != nil || before.stillQuiet(group) {
			before.group = group
			return before, err
		}
	}
	pace := before.pace
	info, group, err := s.look(r, before, &pace)
	if err != nil {
		return streamState{}, err
	}
	state, sure := assess(before, info, group)
	state.pace = pace
	if err := s.countLost(r, &state, before); err != nil {
		return streamState{}, err
	}
	if sure != known {
		err = s.count(r, &state, sure)
	}
	return state, err
}

// askWithGroup runs commands right after the one for the group's figures.
func (s *stream) askWithGroup(r *reader, commands ...*command) (groupInfo, error) {
	if s.group == "" {
		r.ask(commands...)
		return groupInfo{}, nil
	}
	groups := xinfo("GROUPS", s.name)
	r.ask(append([]*command{groups}, commands...)...)
	return parseGroup(groups, s.group)
}

// look returns the stream's summary, or only its outline while the summary costs too much.
func (s *stream) look(r *reader, before streamState, pace *summaryPace) (streamInfo, groupInfo, error) {
	unsized := pace.entryBytes == 0 && (pace.at.IsZero() || before.quiet())
	if unsized || pace.resting() {
		commands := []*command{on("XLEN", s.name)}
		if unsized {
			commands = append(commands, &command{key: s.name, args: []any{"MEMORY", "USAGE", s.name}})
		}
		group, err := s.askWithGroup(r, commands...)
		if err != nil {
			return streamInfo{}, groupInfo{}, err
		}
		// Where either command is refused, the summary is the only way, and says what is wrong.
		length, err := replyAs[int64](commands[0])
		if err != nil && !isReply(err) {
			return streamInfo{}, groupInfo{}, err
		}
		if memory, _ := commands[len(commands)-1].value.(int64); unsized && length > 0 {
			pace.spend(int(max(memory-group.memory(), 0) / length))
		}
		if pace.resting() && before.outlineServes(length, group) {
			return before.stream.outlined(length, group), group, nil
		}
	}
	summary := xinfo("STREAM", s.name)
	group, err := s.askWithGroup(r, summary)
	if tooLarge(summary.err) && !pace.resting() {
		pace.spend(pageBytes)
		return s.look(r, before, pace)
	} else if err != nil {
		return streamInfo{}, groupInfo{}, err
	}
	info, err := parseStream(summary)
	pace.summarised(info)
	return info, group, err
}

func (s *stream) latest() streamState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// unheard returns why XREAD must not wait on the stream, or nil if it may.
func (s *stream) unheard() error {
	if state := s.latest(); state.stream.outline && state.waiting > 0 {
		return errors.New("XREAD would send the large entries that already wait")
	}
	return nil
}

func (s *stream) position() entryID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cursor
}

// notice moves the cursor on to id, and reports whether that entry is news.
func (s *stream) notice(id entryID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.cursor.before(id) {
		return false
	}
	s.cursor = id
	return true
}
