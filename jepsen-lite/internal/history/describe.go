package history

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Seconds writes a moment, or a length of time, to the millisecond.
func Seconds(d time.Duration) string { return fmt.Sprintf("%.3fs", d.Seconds()) }

// Since writes t to the microsecond, counted from epoch.
func (t Time) Since(epoch Time) string { return fmt.Sprintf("%.6f", float64(t-epoch)/1e6) }

// Phrase is words and named values, of which the empty ones are left out.
type Phrase []string

// With adds a value, unless it is its type's zero.
func With[T comparable](p Phrase, name string, value T) Phrase {
	var zero T
	if value == zero {
		return p
	}
	return append(p, strings.TrimPrefix(name+"="+Printable(fmt.Sprint(value)), "="))
}

func (p Phrase) String() string { return strings.Join(p, " ") }

// Printable quotes text that a terminal would not show as it is.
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

// Describe writes the answer, with its times counted from epoch.
func (a *Answer) Describe(epoch Time) string {
	r := &a.Record
	p := With(Phrase{Printable(string(a.Outcome)), "at", a.Now.Since(epoch) + ":"}, "", r.Key)
	p = With(p, "", r.State)
	p = With(p, "step", r.Step)
	p = With(p, "fingerprint", r.Fingerprint)
	p = With(p, "token", r.Token)
	p = With(p, "attempts", r.Attempts)
	p = With(p, "result", r.Result)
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

// Describe writes a call or a send of the history.
func (h *History) Describe(c *Call) string {
	result := fmt.Sprintf("%s (applied: %s)", Printable(string(c.Code)), Printable(string(c.Applied)))
	if c.Answer != nil {
		result = c.Answer.Describe(TimeOf(h.Began))
	}
	return fmt.Sprintf("[%s, %s] %s → %s", Seconds(c.Began), Seconds(c.Ended), &c.Op, result)
}
