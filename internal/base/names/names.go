// Package names checks the text that identifies a record: a namespace, a key or a step.
// Nothing in such a name is repaired, because two spellings of a key are two keys.
package names

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Check returns an error unless name is at most limit bytes of UTF-8, with no control characters.
func Check(name string, limit int) error {
	if len(name) > limit {
		return fmt.Errorf("%d bytes is over the limit of %d", len(name), limit)
	}
	if printableASCII(name) { // Nearly every name is, and this test is the quickest.
		return nil
	}
	if !utf8.ValidString(name) {
		return errors.New("not valid UTF-8")
	}
	if i := strings.IndexFunc(name, unicode.IsControl); i >= 0 {
		r, _ := utf8.DecodeRuneInString(name[i:])
		return fmt.Errorf("has the control character %q at byte %d", r, i)
	}
	return nil
}

func printableASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

// Clean makes a name of text that only describes something, such as a user: it cuts it to limit bytes,
// and replaces whatever [Check] would refuse.
func Clean(text string, limit int) string {
	if Check(text, limit) == nil {
		return text
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(text[:min(len(text), limit)], "?"))
}
