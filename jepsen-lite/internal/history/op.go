package history

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
)

// Time is the store's time, in microseconds since the Unix epoch. Zero means that it is unset.
type Time int64

// TimeOf converts t to a [Time]. The zero time becomes zero.
func TimeOf(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Time(t.UnixMicro())
}

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Microsecond }

// Kind is an operation's name.
type Kind string

// These are the linearizable operations. A release that names an attempt instead of a token has
// rules of its own, so it counts as a separate kind, Withdraw.
const (
	Claim    Kind = "claim"
	Commit   Kind = "commit"
	Lookup   Kind = "lookup"
	Renew    Kind = "renew"
	Abandon  Kind = "abandon"
	Release  Kind = "release"
	Withdraw Kind = "withdraw"
	Seal     Kind = "seal"
	Mark     Kind = "mark"
	Reopen   Kind = "reopen"
	Redact   Kind = "redact"
)

// Kinds returns every kind.
func Kinds() []Kind {
	return []Kind{Claim, Commit, Lookup, Renew, Abandon, Release, Withdraw, Seal, Mark, Reopen, Redact}
}

// Op holds any [api.Op] in one flat struct, so that operations can be compared and used as map
// keys.
type Op struct {
	Kind        Kind          `json:"kind"`
	Namespace   string        `json:"namespace"`
	Key         string        `json:"key,omitzero"`
	Step        string        `json:"step,omitzero"`
	Fingerprint string        `json:"fingerprint,omitzero"`
	Attempt     string        `json:"attempt,omitzero"`
	Note        string        `json:"note,omitzero"`
	Result      string        `json:"result,omitzero"`
	Token       api.Token     `json:"token,omitzero"` // for a claim, the token to take over
	Lease       time.Duration `json:"lease,omitzero"`
	TTL         time.Duration `json:"ttl,omitzero"`
	Wait        time.Duration `json:"wait,omitzero"`
	FreeStep    bool          `json:"free_step,omitzero"`
	Reconcile   bool          `json:"reconcile,omitzero"`
}

// Writes reports whether the operation can change a record.
func (o *Op) Writes() bool { return o.Kind != Lookup }

// Name returns the key that the operation names, in its namespace.
func (o *Op) Name() Name { return Name{o.Namespace, o.Key} }

// OpOf converts op to an [Op].
func OpOf(op api.Op) Op {
	switch o := op.(type) {
	case api.Claim:
		return Op{
			Kind: Claim, Namespace: o.Namespace, Key: o.Key, Step: o.Step, Fingerprint: o.Fingerprint,
			Attempt: o.Attempt, Note: o.Note, Token: o.Takeover, Reconcile: o.Reconcile, Lease: o.Lease, TTL: o.TTL,
		}
	case api.Mark:
		return Op{
			Kind: Mark, Namespace: o.Namespace, Key: o.Key, Step: o.Step, Fingerprint: o.Fingerprint,
			Attempt: o.Attempt, Note: o.Note, Result: resultOf(o.Result), TTL: o.TTL,
		}
	case api.Commit:
		return Op{Kind: Commit, Namespace: o.Namespace, Key: o.Key, Token: o.Token, Note: o.Note, Result: resultOf(o.Result), FreeStep: o.FreeStep}
	case api.Lookup:
		return Op{Kind: Lookup, Namespace: o.Namespace, Key: o.Key, Step: o.Step, Wait: o.Wait}
	case api.Renew:
		return Op{Kind: Renew, Namespace: o.Namespace, Key: o.Key, Token: o.Token, Lease: o.Lease}
	case api.Abandon:
		return Op{Kind: Abandon, Namespace: o.Namespace, Key: o.Key, Token: o.Token, Note: o.Note}
	case api.Seal:
		return Op{Kind: Seal, Namespace: o.Namespace, Key: o.Key, Token: o.Token, Note: o.Note, TTL: o.TTL}
	case api.Reopen:
		return Op{Kind: Reopen, Namespace: o.Namespace, Key: o.Key, Token: o.Token, Note: o.Note}
	case api.Redact:
		return Op{Kind: Redact, Namespace: o.Namespace, Key: o.Key}
	case api.Release:
		if o.Attempt != "" {
			return Op{Kind: Withdraw, Namespace: o.Namespace, Key: o.Key, Step: o.Step, Attempt: o.Attempt, Note: o.Note}
		}
		return Op{Kind: Release, Namespace: o.Namespace, Key: o.Key, Token: o.Token, Note: o.Note}
	}
	panic(fmt.Sprintf("history: %T is not an operation", op))
}

// Answer is an [api.Answer] in a form that == can compare.
type Answer struct {
	Outcome api.Outcome `json:"outcome"`
	Record  Record      `json:"record"`
	Now     Time        `json:"now"`
}

// HasResult reports whether an answer with this outcome carries its record's result.
func (a *Answer) HasResult() bool {
	return a.Outcome == api.OK || a.Outcome == api.Replay || a.Outcome == api.Claimed
}

// Record is an [api.Record] in a form that == can compare.
type Record struct {
	Namespace   string        `json:"namespace"`
	Key         string        `json:"key,omitzero"`
	State       api.State     `json:"state"`
	Fingerprint string        `json:"fingerprint,omitzero"`
	Step        string        `json:"step,omitzero"`
	Note        string        `json:"note,omitzero"`
	Result      string        `json:"result,omitzero"`
	Redacted    bool          `json:"redacted,omitzero"`
	Token       api.Token     `json:"token,omitzero"`
	Attempts    int           `json:"attempts,omitzero"`
	TTL         time.Duration `json:"ttl,omitzero"`
	CreatedAt   Time          `json:"created_at,omitzero"`
	UpdatedAt   Time          `json:"updated_at,omitzero"`
	LeaseUntil  Time          `json:"lease_until,omitzero"`
	ExpiresAt   Time          `json:"expires_at,omitzero"`

	InDoubtSince Time `json:"in_doubt_since,omitzero"`
	QuietSince   Time `json:"quiet_since,omitzero"`
}

// Name is a key, or a step, in its namespace.
type Name struct{ Namespace, Key string }

// Name returns the record's name.
func (r *Record) Name() Name { return Name{r.Namespace, r.Key} }

// AnswerOf converts a to an [Answer].
func AnswerOf(a api.Answer) Answer {
	r := a.Record
	return Answer{Outcome: a.Outcome, Now: TimeOf(a.Now), Record: Record{
		Namespace: r.Namespace, Key: r.Key, State: r.State, Fingerprint: r.Fingerprint, Step: r.Step,
		Note: r.Note, Result: resultOf(r.Result), Redacted: r.Redacted, Token: r.Token, Attempts: r.Attempts, TTL: r.TTL,
		CreatedAt: TimeOf(r.CreatedAt), UpdatedAt: TimeOf(r.UpdatedAt),
		LeaseUntil: TimeOf(r.LeaseUntil), ExpiresAt: TimeOf(r.ExpiresAt),
		InDoubtSince: TimeOf(r.InDoubtSince), QuietSince: TimeOf(r.QuietSince),
	}}
}

// resultOf returns a short result as it is, and a digest of a long one, to keep the history small.
func resultOf(result []byte) string {
	const longest = 64
	if len(result) <= longest {
		return string(result)
	}
	digest := sha256.Sum256(result)
	return fmt.Sprintf("%d bytes, %x", len(result), digest[:12])
}
