package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/internal/base/duration"
)

// maxShownResult is the size of the largest result that printAnswer shows.
const maxShownResult = 1 << 10

type field struct{ name, value string }

// answerFields returns every field of an answer as text. A field that does not apply is empty.
func answerFields(a api.Answer) []field {
	r := a.Record
	return []field{
		{"outcome", string(a.Outcome)},
		{"namespace", r.Namespace},
		{"key", r.Key},
		{"state", string(r.State)},
		{"fingerprint", r.Fingerprint},
		{"step", r.Step},
		{"token", display.Token(r.Token)},
		{"downstream_key", downstreamKeyOf(r)},
		{"attempts", display.UnlessZero(r.Attempts, strconv.Itoa)},
		{"note", r.Note},
		{"result", string(r.Result)},
		{"redacted", display.UnlessZero(r.Redacted, strconv.FormatBool)},
		{"traceparent", r.Traceparent},
		{"ttl", display.UnlessZero(r.TTL, duration.Format)},
		{"created_at", display.Time(r.CreatedAt)},
		{"updated_at", display.Time(r.UpdatedAt)},
		{"lease_until", display.Time(r.LeaseUntil)},
		{"in_doubt_since", display.Time(r.InDoubtSince)},
		{"quiet_since", display.Time(r.QuietSince)},
		{"expires_at", display.Time(r.ExpiresAt)},
	}
}

// downstreamKeyOf returns "" for a key that has never been granted.
func downstreamKeyOf(r api.Record) string {
	if r.Token == 0 {
		return ""
	}
	return once.Grant{Namespace: r.Namespace, Key: r.Key}.DownstreamKey()
}

func answerFieldNames() (names []string) {
	for _, f := range answerFields(api.Answer{}) {
		names = append(names, f.name)
	}
	return names
}

// printField prints one field without quoting, for a script. No newline is added to a result, so
// that the script gets its exact bytes.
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

func printAnswer(w io.Writer, a api.Answer, advice string) error {
	t := display.NewTable(w)
	for _, f := range answerFields(a) {
		switch {
		case f.name == "outcome":
			fmt.Fprintln(t, strings.TrimSuffix(display.Printable(f.value)+": "+advice, ": "))
		case f.name == "result" && len(f.value) > maxShownResult:
			t.Row("", f.name, fmt.Sprintf("%d bytes; print them with --field result", len(f.value)))
		case f.value != "":
			t.Row("", f.name, f.value)
		}
	}
	return t.Flush()
}
