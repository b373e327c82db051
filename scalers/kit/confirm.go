package kit

import "time"

// ConfirmEvery is how often a scalers.Confirmer should hear from its broker. It leaves
// part of scalers.DefaultMaxAge for the way there and back.
const ConfirmEvery = 4200 * time.Millisecond

// ConfirmingWait returns how long a blocking read may wait, up to most, for its end to come within
// ConfirmEvery of heard. A read that ends with news confirms only the time of its start, so a full
// wait after it would be too late, and every resting source would be read.
func ConfirmingWait(heard time.Time, most time.Duration) time.Duration {
	const least = 100 * time.Millisecond // to some brokers, 0 means for ever
	return min(max(time.Until(heard.Add(ConfirmEvery)).Round(least), least), most)
}
