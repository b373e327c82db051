package harness

import "os"

// Oldest reports whether tests should run the oldest versions that the docs claim,
// as `make compat` asks.
func Oldest() bool { return os.Getenv("BACKLOG_SCALER_COMPAT") == "oldest" }
