// Package suggest finds the name that a mistyped one was meant to be.
package suggest

import (
	"fmt"
	"strings"
)

// longest is the length past which a name is no typing mistake.
const longest = 64

// Hint returns `; did you mean "x"?` for the nearest candidate, or "" if none is near.
func Hint(name string, candidates []string) string {
	if best := nearest(name, candidates, len(name)/2); best != "" {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return ""
}

// Misspelling returns the candidate that a name is most likely a slip for, or "". It is stricter than Hint.
func Misspelling(name string, candidates []string) string {
	return nearest(name, candidates, len(name)/5)
}

// nearest returns a candidate within so many edits, or within two.
func nearest(name string, candidates []string, edits int) string {
	if len(name) > longest {
		return ""
	}
	best, bestDistance := "", max(2, edits)+1
	for _, candidate := range candidates {
		d := distance(strings.ToLower(name), strings.ToLower(candidate))
		if d < bestDistance || d == bestDistance && best != "" && candidate < best {
			best, bestDistance = candidate, d
		}
	}
	return best
}

// distance counts the bytes to insert, delete or replace to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
