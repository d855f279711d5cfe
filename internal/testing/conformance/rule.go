package conformance

import (
	"cmp"
	"time"

	"github.com/onceward/onceward/api"
)

// These are the fields of the record that a rule starts from.
const (
	key         = "k"
	fingerprint = "10"
	step        = "order-7/pay"
	attempt     = "the holder's attempt"
	note        = "the first note"
	lease       = 10 * time.Minute
	ttl         = 30 * day

	day = 24 * time.Hour
)

var result = []byte(`{"charge":"ch_1"}`)

// Rules are written before any token exists, so they use these placeholders.
const (
	itsToken   api.Token = iota + 1 // the record's current token
	wrongToken                      // a token that was never granted
	newToken                        // any token greater than the record's previous one
)

// withToken returns op with token in place of [itsToken]. If token is zero, because the record has
// none, the placeholder stays and acts as a wrong token.
func withToken(op api.Op, token api.Token) api.Op {
	token = cmp.Or(token, itsToken)
	return replace(replace(op, "Token", itsToken, token), "Takeover", itsToken, token)
}

// A rule says what one operation does to a record: starting from any of the origins in from, op has
// the outcome want, and makes the changes in then.
type rule struct {
	name string
	from []origin
	op   api.Op
	want api.Outcome
	then []change // none if the record stays exactly as it was
}

// check tries each rule from each of its origins. It compares the whole record,
// both in the answer and in a lookup afterwards.
func (c *caller) check(rules []rule) {
	for _, r := range rules {
		c.runFrom(r.from, r.name, r.check)
	}
}

// checkWrongToken checks that op, which has [wrongToken], is stale whatever the record's state.
func (c *caller) checkWrongToken(op api.Op) {
	c.check([]rule{{name: "another token is stale", from: anyOrigin, op: op, want: api.Stale}})
}

func (r rule) check(c *caller, before api.Record) {
	op := withToken(r.op, before.Token)
	got := c.expect(r.want, op)

	want := before
	for _, apply := range r.then {
		apply(&want, c.applied)
		want.UpdatedAt = c.applied
	}
	if want.Token == newToken {
		c.rises(before.Token, got.Token)
		want.Token = got.Token
	}
	c.equal("the record afterwards", c.lookup(key), want)
	if !carriesResult(op, r.want) {
		want = withoutResult(want)
	}
	c.equal("the record in the answer", got, want)
}

// A change edits the record that a rule expects, given the time of the answer.
type change func(r *api.Record, now time.Time)

// created sets the creation time, if there was no record before.
func created(r *api.Record, now time.Time) {
	if r.State == api.StateAbsent {
		r.CreatedAt = now
	}
}

// regranted counts one more grant, and expects a new token.
func regranted(r *api.Record, _ time.Time) { r.Token, r.Attempts = newToken, r.Attempts+1 }

// granted is a grant of a free key. It replaces the record's fields with the given ones, and keeps
// only its creation time and its count of attempts.
func granted(fields api.Record) change {
	return func(r *api.Record, now time.Time) {
		created(r, now)
		regranted(r, now)
		r.Fingerprint, r.Step, r.Note, r.TTL = fields.Fingerprint, fields.Step, fields.Note, fields.TTL
	}
}

func leased(d time.Duration) change {
	return func(r *api.Record, now time.Time) {
		r.State, r.LeaseUntil, r.ExpiresAt = api.StatePending, now.Add(d), time.Time{}
	}
}

func leaseEnded(r *api.Record, now time.Time) { r.State, r.LeaseUntil = api.StateInDoubt, now }

func doubtBegan(r *api.Record, now time.Time) { r.InDoubtSince = now }
func doubtEnded(r *api.Record, _ time.Time)   { r.InDoubtSince = time.Time{} }

// These two set and clear quiet_since, which follows only holders that may cause the effect.
func fellSilent(r *api.Record, now time.Time) { r.QuietSince = now }
func silenceEnded(r *api.Record, _ time.Time) { r.QuietSince = time.Time{} }

// lapsed returns r, the record of a first claim, as it will be once its lease has run out.
func lapsed(r api.Record) api.Record {
	r.State, r.InDoubtSince, r.QuietSince = api.StateInDoubt, r.LeaseUntil, r.LeaseUntil
	return r
}

// settled puts the record in a settled state, and starts its TTL.
func settled(state api.State) change {
	return func(r *api.Record, now time.Time) {
		r.State, r.LeaseUntil, r.ExpiresAt = state, time.Time{}, now.Add(r.TTL)
		r.InDoubtSince, r.QuietSince = time.Time{}, time.Time{}
	}
}

func withTTL(d time.Duration) change { return func(r *api.Record, _ time.Time) { r.TTL = d } }
func withNote(note string) change    { return func(r *api.Record, _ time.Time) { r.Note = note } }
func withResult(b []byte) change     { return func(r *api.Record, _ time.Time) { r.Result = b } }

func withoutToken(r *api.Record, _ time.Time) { r.Token = 0 }
