package kit

import (
	"context"
	"net"
	"strconv"
	"strings"
	"time"
)

// Sleep reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Combine applies a pattern's operation, which is sum, avg or max, to one figure of each match.
func Combine[T any](operation string, matches []T, figure func(T) float64) float64 {
	var sum, most float64
	for _, match := range matches {
		sum, most = sum+figure(match), max(most, figure(match))
	}
	switch operation {
	case "avg":
		return sum / float64(len(matches))
	case "max":
		return most
	}
	return sum
}

// IsAddress reports whether text is host:port, and nothing more.
func IsAddress(text string) bool {
	host, port, err := net.SplitHostPort(text)
	number, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && number > 0 && host != "" && !strings.ContainsAny(host, "/@ ")
}
