// Package redact removes secret values from text and from logs.
package redact

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Hidden stands in for a secret.
const Hidden = "[hidden]"

const (
	// shortest is the length below which a match in a message is chance, and hiding
	// it would garble the message and give the secret away.
	shortest = 4
	// head is how much of a longer secret must match, as messages cut values short.
	head = 24
)

var urlPassword = regexp.MustCompile(`(://[^\s:/@]*:)\S*@`)

// A Redactor holds the spellings of some secrets, in lower case. A nil one hides
// only the passwords of URLs.
type Redactor []string

// New returns a Redactor for the secrets, as they are and as Go and URLs quote them.
func New[S ~string](secrets []S) Redactor {
	var r Redactor
	for _, secret := range secrets {
		plain := strings.TrimSpace(string(secret))
		if len(plain) < shortest {
			continue
		}
		quoted := strconv.Quote(plain)
		for _, form := range []string{plain, quoted[1 : len(quoted)-1], url.QueryEscape(plain), url.PathEscape(plain)} {
			r = append(r, lower(form))
		}
	}
	slices.Sort(r)
	return slices.Clip(slices.Compact(r))
}

// Text returns text with each secret replaced by Hidden. It ignores case, as
// libraries change that of host names.
func (r Redactor) Text(text string) string {
	var secret []bool // by byte of text
	folded := lower(text)
	for _, form := range r {
		for at := 0; ; {
			i := strings.Index(folded[at:], form[:min(len(form), head)])
			if i < 0 {
				break
			}
			if secret == nil {
				secret = make([]bool, len(text))
			}
			at += i
			for n := 0; n < len(form) && at < len(text) && folded[at] == form[n]; n++ {
				secret[at] = true
				at++
			}
		}
	}
	if secret != nil {
		text = replace(text, secret)
	}
	if strings.Contains(text, "://") {
		text = urlPassword.ReplaceAllString(text, "${1}"+Hidden+"@")
	}
	return text
}

func replace(text string, secret []bool) string {
	var out strings.Builder
	for i := range len(text) {
		if !secret[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !secret[i-1] {
			out.WriteString(Hidden)
		}
	}
	return out.String()
}

// lower changes only ASCII letters, so that each byte keeps its place.
func lower(text string) string {
	folded := []byte(text)
	for i, b := range folded {
		if 'A' <= b && b <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	return string(folded)
}

// Error returns err with its message redacted. errors.Is and errors.As still see through it.
func (r Redactor) Error(err error) error {
	if err == nil {
		return nil
	}
	return &redactedError{text: r.Text(err.Error()), cause: err}
}

type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }

var (
	// labels are a URL's scheme and the names in name=value, which messages use as words.
	labels     = regexp.MustCompile(`[A-Za-z][A-Za-z0-9+]*://|(?:^|[,;&? ])[A-Za-z_]+=([^=,:;@])`)
	separators = regexp.MustCompile(`[,:;@/?&#=]`)
)

// Pieces returns a value and the parts that a parser may cut it into: the items of
// a list, and the user, password, host and path of an address. Ports are left out.
func Pieces(value string) []string {
	pieces := []string{value}
	if strings.Contains(strings.TrimSpace(value), "\n") {
		return pieces // a certificate or a query, which is never split
	}
	for _, piece := range separators.Split(labels.ReplaceAllString(value, ",$1"), -1) {
		if _, err := strconv.ParseUint(piece, 10, 16); err != nil && piece != value {
			pieces = append(pieces, piece)
		}
	}
	return pieces
}
