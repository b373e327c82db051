package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
)

var (
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	escape     = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\.`)
)

// AsYAML respells the escapes that JSON has and the YAML parser lacks: \/ and
// surrogate pairs. Every token keeps its line and column. Other text is unchanged.
func AsYAML(text []byte) []byte {
	if !bytes.Contains(text, []byte(`\`)) || !json.Valid(bytes.TrimLeft(text, "-\ufeff")) {
		return text
	}
	return jsonString.ReplaceAllFunc(text, func(quoted []byte) []byte {
		shorter := escape.ReplaceAllFunc(quoted, func(escaped []byte) []byte {
			var character string
			if string(escaped) == `\/` {
				return []byte("/")
			} else if len(escaped) > 2 && json.Unmarshal(fmt.Appendf(nil, `"%s"`, escaped), &character) == nil {
				return fmt.Appendf(nil, `\U%08X`, []rune(character)[0])
			}
			return escaped
		})
		return append(shorter, bytes.Repeat([]byte(" "), len(quoted)-len(shorter))...)
	})
}
