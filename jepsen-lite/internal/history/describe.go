package history

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Seconds formats a moment or a duration as seconds, to the millisecond.
func Seconds(d time.Duration) string { return fmt.Sprintf("%.3fs", d.Seconds()) }

// Since formats the time from epoch to t as seconds, to the microsecond.
func (t Time) Since(epoch Time) string { return fmt.Sprintf("%.6f", float64(t-epoch)/1e6) }

// Phrase is a one-line description, made of words and name=value pairs.
type Phrase []string

// With appends name=value to p, or only the value if name is empty. It leaves out a zero value.
func With[T comparable](p Phrase, name string, value T) Phrase {
	var zero T
	if value == zero {
		return p
	}
	return append(p, strings.TrimPrefix(name+"="+Printable(fmt.Sprint(value)), "="))
}

func (p Phrase) String() string { return strings.Join(p, " ") }

// Printable returns text, quoted if it has characters that a terminal would not show as they are.
func Printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func (o *Op) String() string {
	p := With(With(nil, "", o.Kind), "", o.Key)
	p = With(p, "step", o.Step)
	p = With(p, "fingerprint", o.Fingerprint)
	if o.Kind == Claim {
		p = With(p, "takeover", o.Token)
	} else {
		p = With(p, "token", o.Token)
	}
	p = With(p, "reconcile", o.Reconcile)
	p = With(p, "lease", o.Lease)
	p = With(p, "ttl", o.TTL)
	p = With(p, "wait", o.Wait)
	p = With(p, "result", o.Result)
	p = With(p, "free_step", o.FreeStep)
	p = With(p, "note", o.Note)
	return With(p, "attempt", o.Attempt).String()
}

// Describe formats the answer on one line, with its times counted from epoch.
func (a *Answer) Describe(epoch Time) string {
	r := &a.Record
	p := With(Phrase{Printable(string(a.Outcome)), "at", a.Now.Since(epoch) + ":"}, "", r.Key)
	p = With(p, "", r.State)
	p = With(p, "step", r.Step)
	p = With(p, "fingerprint", r.Fingerprint)
	p = With(p, "token", r.Token)
	p = With(p, "attempts", r.Attempts)
	p = With(p, "result", r.Result)
	p = With(p, "redacted", r.Redacted)
	p = With(p, "note", r.Note)
	if r.UpdatedAt != 0 {
		p = append(p, "updated="+r.UpdatedAt.Since(epoch), "until="+max(r.LeaseUntil, r.ExpiresAt).Since(epoch))
	}
	if r.InDoubtSince != 0 {
		p = append(p, "in_doubt_since="+r.InDoubtSince.Since(epoch))
	}
	if r.QuietSince != 0 {
		p = append(p, "quiet_since="+r.QuietSince.Since(epoch))
	}
	return p.String()
}

// Describe formats a call or a send on one line, with its answer or its error.
func (h *History) Describe(c *Call) string {
	result := fmt.Sprintf("%s (applied: %s)", Printable(string(c.Code)), Printable(string(c.Applied)))
	if c.Answer != nil {
		result = c.Answer.Describe(TimeOf(h.Began))
	}
	return fmt.Sprintf("[%s, %s] %s → %s", Seconds(c.Began), Seconds(c.Ended), &c.Op, result)
}
