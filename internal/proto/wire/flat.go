package wire

import (
	"math"
	"time"

	"github.com/onceward/onceward/api"
)

// set makes o the protobuf form of a prepared operation.
func (o *Op) set(op api.Op) {
	switch op := op.(type) {
	case api.Claim:
		*o = Op{
			Op: Op_CLAIM, Namespace: op.Namespace, Key: op.Key, Step: op.Step,
			Fingerprint: optional(op.Fingerprint), Note: optional(op.Note), Attempt: op.Attempt,
			Takeover: uint64(op.Takeover), Reconcile: op.Reconcile, Lease: op.Lease.Microseconds(), Ttl: op.TTL.Microseconds(),
		}
	case api.Commit:
		*o = Op{
			Op: Op_COMMIT, Namespace: op.Namespace, Key: op.Key, Token: uint64(op.Token),
			Result: op.Result, FreeStep: op.FreeStep, Note: optional(op.Note),
		}
	case api.Lookup:
		*o = Op{Op: Op_LOOKUP, Namespace: op.Namespace, Key: op.Key, Step: op.Step, Wait: op.Wait.Microseconds()}
	case api.Renew:
		*o = Op{Op: Op_RENEW, Namespace: op.Namespace, Key: op.Key, Token: uint64(op.Token), Lease: op.Lease.Microseconds()}
	case api.Abandon:
		*o = Op{Op: Op_ABANDON, Namespace: op.Namespace, Key: op.Key, Token: uint64(op.Token), Note: optional(op.Note)}
	case api.Release:
		*o = Op{
			Op: Op_RELEASE, Namespace: op.Namespace, Key: op.Key, Token: uint64(op.Token),
			Step: op.Step, Attempt: op.Attempt, Note: optional(op.Note),
		}
	case api.Seal:
		*o = Op{
			Op: Op_SEAL, Namespace: op.Namespace, Key: op.Key, Token: uint64(op.Token),
			Ttl: op.TTL.Microseconds(), Note: optional(op.Note),
		}
	case api.Mark:
		*o = Op{
			Op: Op_MARK, Namespace: op.Namespace, Key: op.Key, Step: op.Step,
			Fingerprint: optional(op.Fingerprint), Note: optional(op.Note), Attempt: op.Attempt,
			Ttl: op.TTL.Microseconds(), Result: op.Result,
		}
	case api.Reopen:
		*o = Op{Op: Op_REOPEN, Namespace: op.Namespace, Key: op.Key, Token: uint64(op.Token), Note: optional(op.Note)}
	}
}

// API returns the operation that o stands for, or nil if its kind is unknown.
func (o *Op) API() api.Op {
	token, lease, ttl := api.Token(o.Token), fromMicros(o.Lease), fromMicros(o.Ttl)
	fingerprint, note := text(o.Fingerprint), text(o.Note)
	switch o.Op {
	case Op_CLAIM:
		return api.Claim{
			Namespace: o.Namespace, Key: o.Key, Fingerprint: fingerprint, Step: o.Step, Lease: lease,
			TTL: ttl, Attempt: o.Attempt, Takeover: api.Token(o.Takeover), Reconcile: o.Reconcile, Note: note,
		}
	case Op_COMMIT:
		return api.Commit{Namespace: o.Namespace, Key: o.Key, Token: token, Result: o.Result, FreeStep: o.FreeStep, Note: note}
	case Op_LOOKUP:
		return api.Lookup{Namespace: o.Namespace, Key: o.Key, Step: o.Step, Wait: fromMicros(o.Wait)}
	case Op_RENEW:
		return api.Renew{Namespace: o.Namespace, Key: o.Key, Token: token, Lease: lease}
	case Op_ABANDON:
		return api.Abandon{Namespace: o.Namespace, Key: o.Key, Token: token, Note: note}
	case Op_RELEASE:
		return api.Release{Namespace: o.Namespace, Key: o.Key, Token: token, Step: o.Step, Attempt: o.Attempt, Note: note}
	case Op_SEAL:
		return api.Seal{Namespace: o.Namespace, Key: o.Key, Token: token, TTL: ttl, Note: note}
	case Op_MARK:
		return api.Mark{
			Namespace: o.Namespace, Key: o.Key, Fingerprint: fingerprint, Step: o.Step,
			TTL: ttl, Attempt: o.Attempt, Note: note, Result: o.Result,
		}
	case Op_REOPEN:
		return api.Reopen{Namespace: o.Namespace, Key: o.Key, Token: token, Note: note}
	default:
		return nil
	}
}

// KindOf returns the kind of op.
func KindOf(op api.Op) Op_Kind {
	var o Op
	o.set(op)
	return o.Op
}

// NamespaceOf returns the namespace that op names.
func NamespaceOf(op api.Op) string {
	var o Op
	o.set(op)
	return o.GetNamespace()
}

// optional and text convert a field for which empty and left out differ.
func optional(s string) *string {
	switch s {
	case "":
		return nil
	case api.Empty:
		return new("")
	}
	return new(s)
}

func text(s *string) string {
	switch {
	case s == nil:
		return ""
	case *s == "":
		return api.Empty
	}
	return *s
}

// fromMicros converts microseconds. It saturates, so that a huge count is
// refused as out of range instead of wrapping into range.
func fromMicros(micros int64) time.Duration {
	const limit = math.MaxInt64 / int64(time.Microsecond)
	return time.Duration(min(max(micros, -limit), limit)) * time.Microsecond
}
