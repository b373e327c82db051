package triggers

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/redact"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Ref is a trigger as KEDA names it. Two triggers of one object differ only by metadata.
type Ref struct {
	Namespace, Name string
	Metadata        map[string]string
}

type refID [sha256.Size]byte

// keyOverhead is about what a map spends on an entry beyond its text.
const keyOverhead = 32

func (r Ref) size() int {
	size := len(r.Namespace) + len(r.Name)
	for key, value := range r.Metadata {
		size += len(key) + len(value) + keyOverhead
	}
	return size
}

// id runs on every call, so it works on the stack for a trigger of the usual size.
func (r Ref) id() refID {
	keys := make([]string, 0, 32)
	for key := range r.Metadata {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	text := appendField(appendField(make([]byte, 0, 1024), r.Namespace), r.Name)
	for _, key := range keys {
		text = appendField(appendField(text, key), r.Metadata[key])
	}
	return sha256.Sum256(text)
}

func appendField(text []byte, field string) []byte {
	return append(binary.AppendUvarint(text, uint64(len(field))), field...)
}

// literals returns what reads the same in a manifest as in KEDA's call.
func (r Ref) literals() Ref {
	r.Metadata = maps.Clone(r.Metadata)
	maps.DeleteFunc(r.Metadata, func(key, _ string) bool { return strings.HasSuffix(key, scalers.FromEnv) })
	return r
}

func (r Ref) valuesShared(other Ref) (shared int) {
	for key, value := range r.Metadata {
		if other.Metadata[key] == value {
			shared++
		}
	}
	return shared
}

// hide removes from err the values that say where to look things up, if they came
// from the environment. The scaler's decoder does that for all other keys.
func (r Ref) hide(err error) error {
	var values []string
	for _, key := range []string{"scalerType", "connectionRef", "triggerAuthentication", "clusterTriggerAuthentication"} {
		values = append(values, r.Metadata[key+scalers.FromEnv])
	}
	return redact.New(values).Error(err)
}

// common returns a key that is needed before the scaler's own are decoded.
func (r Ref) common(key string) string {
	if value := strings.TrimSpace(r.Metadata[key]); value != "" {
		return value
	}
	return strings.TrimSpace(r.Metadata[key+scalers.FromEnv])
}
