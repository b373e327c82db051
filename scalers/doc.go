// Package scalers is the contract between backlog-scaler and a broker plugin.
//
// A plugin is two structs of keys and a client:
//
//   - a [Connection] holds the keys that say where the broker is and how to log in;
//   - a [Config] holds the other keys, and turns them into a [Trigger];
//   - a [Client] reads a [Sample] of the trigger's [Source].
//
// [New] joins them into a [Scaler]. The server adds sharing, deadlines, back-off,
// push, policy and metrics. [Batcher], [Notifier] and [Pusher] are optional extras,
// and package kit has helpers and logins.
//
// # Keys
//
// Struct tags declare keys. Exported embedded structs without a tag add their own.
//
//	key:"name"           the key; nameFromEnv is accepted too
//	key:"name,required"  an error when absent or empty
//	key:"name,admin"     only a named connection may set it: it uses the server's own identity
//	key:"name,open"      a Connection key that a trigger may add to a named connection
//	alias:"old,older"    other spellings
//	default:"10"         the value when absent
//	implied:"10"         the same for the keys command alone, where the code applies it
//	help:"A sentence."   what the keys command says of it
//	enum:"a,b"           the allowed values, of a string or of each list item
//	min:"0" max:"1"      inclusive bounds of a number or duration
//	above:"0"            an exclusive lower bound
//	example:"a|b"        valid values, where plain text would not be one, for migrate
//	refuse:"reason"      a key that cannot be honoured; the field's type is struct{}
//
// A field is a string, [Secret], bool, integer, float64, time.Duration, []string,
// map[string]string, map[string]Secret or [encoding.TextUnmarshaler], or a
// pointer to one, which stays nil when the key is absent.
package scalers
