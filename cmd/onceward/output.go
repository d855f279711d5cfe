package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/secret"
	"github.com/onceward/onceward/internal/proto/wire"
)

// maxShownResult is how much of a result the readable output shows.
const maxShownResult = 1 << 10

type field struct{ name, value string }

// answerFields returns every field of an answer as text, empty where it does not apply.
func answerFields(a api.Answer) []field {
	r := a.Record
	return []field{
		{"outcome", string(a.Outcome)},
		{"namespace", r.Namespace},
		{"key", r.Key},
		{"state", string(r.State)},
		{"fingerprint", r.Fingerprint},
		{"step", r.Step},
		{"token", formatToken(r.Token)},
		{"attempts", unlessZero(r.Attempts, strconv.Itoa)},
		{"note", r.Note},
		{"result", string(r.Result)},
		{"ttl", unlessZero(r.TTL, duration.Format)},
		{"created_at", formatTime(r.CreatedAt)},
		{"updated_at", formatTime(r.UpdatedAt)},
		{"lease_until", formatTime(r.LeaseUntil)},
		{"in_doubt_since", formatTime(r.InDoubtSince)},
		{"quiet_since", formatTime(r.QuietSince)},
		{"expires_at", formatTime(r.ExpiresAt)},
	}
}

func answerFieldNames() (names []string) {
	for _, f := range answerFields(api.Answer{}) {
		names = append(names, f.name)
	}
	return names
}

func unlessZero[T comparable](value T, format func(T) string) string {
	var zero T
	if value == zero {
		return ""
	}
	return format(value)
}

func formatToken(token api.Token) string {
	return unlessZero(token, func(t api.Token) string { return strconv.FormatUint(uint64(t), 10) })
}

func formatTime(t time.Time) string {
	return unlessZero(t, func(t time.Time) string { return t.Format("2006-01-02T15:04:05.000Z07:00") })
}

// printField prints one field as it is, for a script. A result gets no newline.
func printField(w io.Writer, a api.Answer, name string) (err error) {
	for _, f := range answerFields(a) {
		switch {
		case f.name != name:
		case name == "result":
			_, err = io.WriteString(w, f.value)
		default:
			_, err = fmt.Fprintln(w, f.value)
		}
	}
	return err
}

func printAnswer(w io.Writer, kind wire.Op_Kind, a api.Answer) error {
	t := newTable(w)
	for _, f := range answerFields(a) {
		switch {
		case f.name == "outcome":
			fmt.Fprintln(t, strings.TrimSuffix(printable(f.value)+": "+advice(kind, a.Outcome), ": "))
		case f.name == "result" && len(f.value) > maxShownResult:
			t.row("", f.name, fmt.Sprintf("%d bytes; print them with --field result", len(f.value)))
		case f.value != "":
			t.row("", f.name, f.value)
		}
	}
	return t.Flush()
}

// table prints aligned columns of users' text.
type table struct {
	*tabwriter.Writer
	out *bufio.Writer // so that a reader such as head cannot leave between two cells
}

func newTable(w io.Writer) table {
	out := bufio.NewWriterSize(w, 64<<10)
	return table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), out}
}

func (t table) Flush() error { return cmp.Or(t.Writer.Flush(), t.out.Flush()) }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

// printable quotes text that a terminal would act on, or that would not show.
func printable(text string) string {
	if utf8.ValidString(text) && text == strings.TrimSpace(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(text)
}

// printableLines is for messages, which may have several indented lines. A message
// may repeat what the user typed, so this also hides anything that looks like a secret.
func printableLines(message string) string {
	lines := strings.Split(strings.TrimSpace(secret.Hide(message)), "\n")
	for i, line := range lines {
		lines[i] = printable(strings.TrimSpace(line))
	}
	return strings.Join(lines, "\n")
}

// reopenCommand returns the command that reopens a committed or sealed record, on the
// store that storeFlags name.
func reopenCommand(storeFlags string, r api.Record) string {
	command := "onceward reopen" + storeFlags + " --namespace " + shellWord(r.Namespace)
	if r.Token != 0 {
		command += " --token " + formatToken(r.Token)
	}
	return command + " --note WHY " + keyArgument(r.Key)
}

func keyArgument(key string) string {
	if strings.HasPrefix(key, "-") {
		return "-- " + shellWord(key)
	}
	return shellWord(key)
}

// shellWord returns text as one word of a shell's command.
func shellWord(text string) string {
	if text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
