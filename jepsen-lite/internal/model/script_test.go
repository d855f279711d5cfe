package model

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// parse reads a history that has a send on each line:
//
//	claim key=k attempt=a lease=10 -> claimed @100 k pending token=1 attempts=1 created=100 updated=100 until=110
//
// Times and durations are in microseconds. The answer "?" means that the outcome is unknown, and
// "no" that the send was reported as not applied.
//
// Each send normally begins after the previous one has ended. A line that starts with "|" is
// concurrent with the previous one, and a line that starts with "+" comes next in the same request.
func parse(t *testing.T, script string) *history.History {
	t.Helper()
	h := new(history.History)
	var moment history.Moment
	for line := range strings.SplitSeq(strings.TrimSpace(script), "\n") {
		line = strings.TrimSpace(line)
		send := history.Send{Request: len(h.Sends) + 1}
		switch line[0] {
		case '+':
			send.Request = h.Sends[len(h.Sends)-1].Request
		case '|':
		default:
			moment += 10
		}
		send.Began, send.Ended = moment, moment+5
		asked, answered, _ := strings.Cut(strings.TrimLeft(line, "|+"), "->")
		f := fieldsOf(t, asked)
		send.Op = history.Op{
			Kind: history.Kind(f.words[0]), Key: f.text["key"], Step: f.text["step"], Fingerprint: f.text["fp"],
			Attempt: f.text["attempt"], Result: f.text["result"], Token: api.Token(f.number("token")),
			Lease: f.length("lease"), TTL: f.length("ttl"), FreeStep: f.text["free"] != "", Reconcile: f.text["reconcile"] != "",
		}
		switch f := fieldsOf(t, answered); f.words[0] {
		case "?":
			send.Applied = api.AppliedUnknown
		case "no":
			send.Applied = api.AppliedNo
		default:
			send.Answer = f.answer()
		}
		h.Sends = append(h.Sends, send)
	}
	return h
}

type fields struct {
	t     *testing.T
	words []string
	text  map[string]string
}

func fieldsOf(t *testing.T, text string) fields {
	f := fields{t: t, text: map[string]string{}}
	for field := range strings.FieldsSeq(strings.Replace(text, "@", "now=", 1)) {
		if name, value, ok := strings.Cut(field, "="); ok {
			f.text[name] = value // If a name is repeated, its last value counts.
		} else {
			f.words = append(f.words, field)
		}
	}
	return f
}

func (f fields) number(name string) int64 {
	n, err := strconv.ParseInt("0"+f.text[name], 10, 64)
	if err != nil {
		f.t.Fatal(err)
	}
	return n
}

func (f fields) length(name string) time.Duration {
	return time.Duration(f.number(name)) * time.Microsecond
}

func (f fields) answer() *history.Answer {
	r := history.Record{
		Key: strings.Trim(f.words[1], "-"), State: api.State(f.words[2]), Step: f.text["step"], Fingerprint: f.text["fp"],
		Result: f.text["result"], Token: api.Token(f.number("token")), Attempts: int(f.number("attempts")), TTL: f.length("ttl"),
		CreatedAt: history.Time(f.number("created")), UpdatedAt: history.Time(f.number("updated")),
		InDoubtSince: history.Time(f.number("doubt")), QuietSince: history.Time(f.number("quiet")),
	}
	if r.State == api.StatePending || r.State == api.StateInDoubt {
		r.LeaseUntil = history.Time(f.number("until"))
	} else {
		r.ExpiresAt = history.Time(f.number("until"))
	}
	return &history.Answer{Outcome: api.Outcome(f.words[0]), Now: history.Time(f.number("now")), Record: r}
}
