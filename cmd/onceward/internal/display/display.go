// Package display formats what the commands print.
//
// Keys, notes and results come from the store's callers, and may hold control characters. Tables,
// messages and JSON are escaped here so that a terminal shows such characters instead of acting on
// them.
package display

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/secret"
)

// Printable returns text as it is, or quoted if it has control characters, invalid UTF-8 or white
// space at either end.
func Printable(text string) string {
	if utf8.ValidString(text) && text == strings.TrimSpace(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(text)
}

// Message makes each line of a message [Printable], and drops its indentation. A message may repeat
// what the user typed, so anything that looks like a secret is hidden too.
func Message(message string) string {
	lines := strings.Split(strings.TrimSpace(secret.Hide(message)), "\n")
	for i, line := range lines {
		lines[i] = Printable(strings.TrimSpace(line))
	}
	return strings.Join(lines, "\n")
}

// ShellWord quotes text, if necessary, so that a shell reads it as one word.
func ShellWord(text string) string {
	if text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// UnlessZero formats value, or returns "" for the zero value.
func UnlessZero[T comparable](value T, format func(T) string) string {
	var zero T
	if value == zero {
		return ""
	}
	return format(value)
}

// Token formats a token, or returns "" if there is none.
func Token(token api.Token) string {
	return UnlessZero(token, func(t api.Token) string { return strconv.FormatUint(uint64(t), 10) })
}

// Time formats t to the millisecond, or returns "" for the zero time.
func Time(t time.Time) string {
	return UnlessZero(t, func(t time.Time) string { return t.Format("2006-01-02T15:04:05.000Z07:00") })
}

// Age formats an age in whole days, hours, minutes or seconds. It rounds down, so that a record
// still matches if its age is given to --older-than.
func Age(age time.Duration) string {
	const day = 24 * time.Hour
	for _, unit := range []time.Duration{day, time.Hour, time.Minute} {
		if age >= 2*unit {
			return duration.Format(age.Truncate(unit))
		}
	}
	return duration.Format(max(age, 0).Truncate(time.Second))
}

// AbsPath makes a path absolute for a message, whose reader may not know the working directory.
func AbsPath(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// KeepPrivate removes other users' access to w, if w is a regular file. Call it before writing a
// secret, because a shell's ">" usually makes a file that everyone can read.
func KeepPrivate(w io.Writer) {
	if f, ok := w.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			// This fails for another user's file, whose mode is that user's choice.
			_ = f.Chmod(info.Mode() &^ 0o077)
		}
	}
}
