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

// Printable quotes text that a terminal would act on, or that would not show.
func Printable(text string) string {
	if utf8.ValidString(text) && text == strings.TrimSpace(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(text)
}

// Message is for messages, which may have several indented lines. A message
// may repeat what the user typed, so this also hides anything that looks like a secret.
func Message(message string) string {
	lines := strings.Split(strings.TrimSpace(secret.Hide(message)), "\n")
	for i, line := range lines {
		lines[i] = Printable(strings.TrimSpace(line))
	}
	return strings.Join(lines, "\n")
}

// ShellWord returns text as one word of a shell's command.
func ShellWord(text string) string {
	if text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func UnlessZero[T comparable](value T, format func(T) string) string {
	var zero T
	if value == zero {
		return ""
	}
	return format(value)
}

func Token(token api.Token) string {
	return UnlessZero(token, func(t api.Token) string { return strconv.FormatUint(uint64(t), 10) })
}

func Time(t time.Time) string {
	return UnlessZero(t, func(t time.Time) string { return t.Format("2006-01-02T15:04:05.000Z07:00") })
}

// Age rounds down, to what --older-than would take.
func Age(age time.Duration) string {
	const day = 24 * time.Hour
	for _, unit := range []time.Duration{day, time.Hour, time.Minute} {
		if age >= 2*unit {
			return duration.Format(age.Truncate(unit))
		}
	}
	return duration.Format(max(age, 0).Truncate(time.Second))
}

// AbsPath returns path as a message should show it, with no need of the working directory.
func AbsPath(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// KeepPrivate takes away others' access to the file that w is, if it is one, before
// a secret is written there. A shell's ">" usually makes a file that all can read.
func KeepPrivate(w io.Writer) {
	if f, ok := w.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			_ = f.Chmod(info.Mode() &^ 0o077) // The mode of another user's file is that user's choice.
		}
	}
}
