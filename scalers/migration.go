package scalers

import "slices"

// A Migration says how the keys of KEDA's built-in trigger of the same type differ from the
// scaler's, so that migrate can convert it. The zero value says that they do not.
type Migration struct {
	// ReadsUnsafeSsl and ReadsEnableTLS say that the built-in applies these keys to its broker.
	ReadsUnsafeSsl, ReadsEnableTLS bool
	// URLKey names the URL whose scheme chooses TLS: one that ends in s. Without it, only the tls key does.
	URLKey string
	// Defaults are the built-in's. They are written out wherever the scaler has another.
	Defaults map[string]string
	// Cloud says that a TriggerAuthentication is likely to be a pod identity. CloudKey says so only where that key is set.
	Cloud    bool
	CloudKey string
	// Identities maps each cloud whose pod identity the built-in uses, aws, azure or gcp, to a key that must be set for that, or to "".
	Identities map[string]string
	// Files maps keys that hold a file's text, and are refused, to the admin's key for its path.
	Files map[string]string
	// AuthFirst lists the keys for which the built-in prefers a TriggerAuthentication's value to the trigger's own, as
	// it does for certificates. EnvFirst lists those for which it prefers a FromEnv key. The server reads them likewise.
	AuthFirst, EnvFirst []string
	// Suggested has keys that migrate adds only when asked, each with its usual value. Its report names them, and observing uses them.
	Suggested map[string]string
	// ReplacedBy maps keys that the scaler refuses to the key that makes them needless.
	ReplacedBy map[string]string
	// OptionalTarget is a key that the built-in does without under scalingModifiers.
	OptionalTarget string
	// Adjust deals with keys that the scaler would refuse, or would read where the built-in does not.
	Adjust func(Draft)
	// KeepCount makes the scaler count only what the built-in does, for a ScaledJob whose strategy
	// depends on that. Its error leaves the trigger alone. Nil suits a built-in that counts work in flight.
	KeepCount func(d Draft, strategy string) error
	// StandIns returns valid values for a key that migrate cannot see, where its example tag
	// will not do, or nil. seen has the values that it can see.
	StandIns func(key string, seen map[string]string) []string
}

// A Draft is the keys of a trigger that is being converted.
type Draft interface {
	// Given reports whether a key is known to have a value, from any source.
	Given(key string) bool
	// Seen returns a key's value if the manifests show it, or "".
	Seen(key string) string
	// IsZero reports whether a number is absent or 0.
	IsZero(key string) bool
	// AuthUnseen reports that the trigger's TriggerAuthentication may give any key.
	AuthUnseen() bool
	// Add and Remove tell the user why, in words that follow the key's name and a comma.
	Add(key, value, why string)
	Remove(key, why string)
	// RemoveIgnored removes keys that the built-in ignores beside the others.
	RemoveIgnored(keys ...string)
	// Differs tells the user, in a sentence, how the scaler's numbers will differ from the built-in's. Advise is for any other.
	Differs(how string)
	Advise(what string)
	// LeaveOutInFlight sets countInFlight to false.
	LeaveOutInFlight()
}

// WithMigration returns the scaler with its rules for migrate.
func (s Scaler) WithMigration(m Migration) Scaler {
	s.migration = m
	return s
}

// Migration returns what WithMigration was given.
func (s Scaler) Migration() Migration { return s.migration }

// PrefersAuth reports whether a TriggerAuthentication's value for a key wins over the trigger's, which may be from the environment.
func (m Migration) PrefersAuth(key string, fromEnv bool) bool {
	if fromEnv {
		return !slices.Contains(m.EnvFirst, key)
	}
	return key == "ca" || key == "cert" || key == "key" || key == "keyPassword" || slices.Contains(m.AuthFirst, key)
}
