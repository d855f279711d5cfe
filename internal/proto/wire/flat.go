package wire

import (
	"math"
	"time"

	"github.com/onceward/onceward/api"
)

// Flat has the fields of every kind of operation. Code that treats all kinds alike reads an
// operation through it, and so needs no switch of its own. A field that the kind lacks is zero.
type Flat struct {
	Kind                 Op_Kind
	FreeStep, Reconcile  bool
	Namespace, Key, Step string
	Fingerprint, Note    string // may be [api.Empty]
	Attempt, Actor       string
	Traceparent          string
	Token, Takeover      api.Token
	Lease, TTL, Wait     time.Duration
	Result               []byte
}

// Flatten returns the kind and the fields of op. It does not allocate.
func Flatten(op api.Op) (f Flat) {
	switch op := op.(type) {
	case api.Claim:
		f.Kind, f.Actor, f.Namespace, f.Key, f.Step, f.Fingerprint = Op_CLAIM, op.Actor, op.Namespace, op.Key, op.Step, op.Fingerprint
		f.Lease, f.TTL, f.Attempt, f.Takeover, f.Reconcile, f.Note = op.Lease, op.TTL, op.Attempt, op.Takeover, op.Reconcile, op.Note
		f.Traceparent = op.Traceparent
	case api.Commit:
		f.Kind, f.Actor, f.Namespace, f.Key, f.Token = Op_COMMIT, op.Actor, op.Namespace, op.Key, op.Token
		f.Result, f.FreeStep, f.Note = op.Result, op.FreeStep, op.Note
	case api.Lookup:
		f.Kind, f.Namespace, f.Key, f.Step, f.Wait = Op_LOOKUP, op.Namespace, op.Key, op.Step, op.Wait
	case api.Renew:
		f.Kind, f.Actor, f.Namespace, f.Key, f.Token, f.Lease = Op_RENEW, op.Actor, op.Namespace, op.Key, op.Token, op.Lease
	case api.Abandon:
		f.Kind, f.Actor, f.Namespace, f.Key, f.Token, f.Note = Op_ABANDON, op.Actor, op.Namespace, op.Key, op.Token, op.Note
	case api.Release:
		f.Kind, f.Actor, f.Namespace, f.Key, f.Token = Op_RELEASE, op.Actor, op.Namespace, op.Key, op.Token
		f.Step, f.Attempt, f.Note = op.Step, op.Attempt, op.Note
	case api.Seal:
		f.Kind, f.Actor, f.Namespace, f.Key, f.Token, f.TTL, f.Note = Op_SEAL, op.Actor, op.Namespace, op.Key, op.Token, op.TTL, op.Note
	case api.Mark:
		f.Kind, f.Actor, f.Namespace, f.Key, f.Step, f.Fingerprint = Op_MARK, op.Actor, op.Namespace, op.Key, op.Step, op.Fingerprint
		f.TTL, f.Attempt, f.Note, f.Result, f.Traceparent = op.TTL, op.Attempt, op.Note, op.Result, op.Traceparent
	case api.Reopen:
		f.Kind, f.Actor, f.Namespace, f.Key, f.Token, f.Note = Op_REOPEN, op.Actor, op.Namespace, op.Key, op.Token, op.Note
	case api.Redact:
		f.Kind, f.Actor, f.Namespace, f.Key = Op_REDACT, op.Actor, op.Namespace, op.Key
	}
	return f
}

// set makes o the protobuf form of a prepared operation.
func (o *Op) set(op api.Op, with extras) {
	f := Flatten(op)
	if !with.actors {
		f.Actor = ""
	}
	if !with.traces {
		f.Traceparent = ""
	}
	*o = Op{
		Op: f.Kind, Namespace: f.Namespace, Key: f.Key, Step: f.Step, Attempt: f.Attempt, Actor: f.Actor,
		Fingerprint: ToOptional(f.Fingerprint), Note: ToOptional(f.Note), Result: f.Result, Traceparent: f.Traceparent,
		Token: uint64(f.Token), Takeover: uint64(f.Takeover), FreeStep: f.FreeStep, Reconcile: f.Reconcile,
		Lease: f.Lease.Microseconds(), Ttl: f.TTL.Microseconds(), Wait: f.Wait.Microseconds(),
	}
}

// API returns the operation that o encodes, or nil if its kind is unknown.
func (o *Op) API() api.Op {
	if !o.Op.known() {
		return nil
	}
	return kinds[o.Op].build(Flat{
		Kind: o.Op, Namespace: o.Namespace, Key: o.Key, Step: o.Step, Attempt: o.Attempt, Actor: o.Actor,
		Fingerprint: FromOptional(o.Fingerprint), Note: FromOptional(o.Note), Result: o.Result, Traceparent: o.Traceparent,
		Token: api.Token(o.Token), Takeover: api.Token(o.Takeover), FreeStep: o.FreeStep, Reconcile: o.Reconcile,
		Lease: fromMicros(o.Lease), TTL: fromMicros(o.Ttl), Wait: fromMicros(o.Wait),
	})
}

// ToOptional converts a field that can be either left out or empty. Package api writes those as ""
// and [api.Empty], and protobuf as nil and "".
func ToOptional(s string) *string {
	switch s {
	case "":
		return nil
	case api.Empty:
		return new("")
	}
	return new(s)
}

// FromOptional is the inverse of ToOptional.
func FromOptional(s *string) string {
	switch {
	case s == nil:
		return ""
	case *s == "":
		return api.Empty
	}
	return *s
}

// fromMicros converts microseconds. It saturates, so that a huge count is refused as out of range
// instead of wrapping into range.
func fromMicros(micros int64) time.Duration {
	const limit = math.MaxInt64 / int64(time.Microsecond)
	return time.Duration(min(max(micros, -limit), limit)) * time.Microsecond
}
