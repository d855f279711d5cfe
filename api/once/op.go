package once

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/duration"
)

// Defaults for the fields that an [Op] leaves out.
const (
	DefaultWait    = 10 * time.Second
	DefaultBackoff = 100 * time.Millisecond
	DefaultSettle  = 5 * time.Minute
)

// Op names a side effect, and says how to run it. It needs a Key or a Step. Later releases may add
// fields, so use field names in a literal.
type Op struct {
	Namespace string // the default is api.DefaultNamespace

	// Key is the idempotency key, which must be the same on every retry. It must also name the
	// action: a charge and its refund cannot both be "order-7". If only a Step is given, the store
	// mints a key.
	Key string

	// Step names the business step, such as "order-7/pay", and catches a retry that comes under a
	// fresh key. Such a retry gets the step's result if its input is the same, and is otherwise
	// refused with [StepHeld].
	Step string

	// Input is the request. A call with the same key and another input is refused with [Mismatch].
	// Only the input's [Fingerprint] is stored.
	Input any

	// Fingerprint stands in for Input, if you have a digest of your own.
	Fingerprint string

	// Note is stored in the record, for whoever may have to reconcile or settle the key.
	Note string

	// Lease is how soon after a crash the key falls into doubt. Do renews the lease for as long as
	// the function runs. The default is [api.DefaultLease].
	Lease time.Duration

	// TTL is how long the result is kept. A retry that comes later runs again, so the TTL must
	// outlast your longest retry. The default is [api.DefaultTTL].
	TTL time.Duration

	// Wait is how long a duplicate waits for an original call that is still running. The default is
	// [DefaultWait]. If Wait is negative, a duplicate does not wait.
	Wait time.Duration

	// Timeout, if set, ends the function's context after this long.
	Timeout time.Duration

	// Detach keeps the function's context alive when the caller's ends, so that
	// a caller who gives up does not leave healthy work in doubt.
	Detach bool

	// Grace keeps the function's context alive for this long after a lease that could not be
	// renewed has run out. Set it if cancelling healthy work does more harm than letting it finish.
	// Keep it well below the Settle of any reconciler, which could otherwise run the work again
	// while it is still running. A takeover ends the context regardless of Grace.
	Grace time.Duration

	// Retries is how many more times to try after a [Transient] error.
	Retries int

	// Backoff is the longest pause before the first retry. It doubles for each later retry, up to
	// ten seconds. The default is [DefaultBackoff].
	Backoff time.Duration

	// Settle is the settling delay. When a [Reconcile] function reports that the work did not run,
	// Do believes it only if this long has passed since [api.Record.QuietSince]. The delay must
	// exceed the time for which a lost request can still take effect. The default is
	// [DefaultSettle].
	Settle time.Duration

	// Rerun runs the function again when the key is in doubt. Set it only if that is harmless, as
	// when the downstream service deduplicates by [Grant.DownstreamKey].
	Rerun bool
}

// withDefaults checks op, and returns it with its defaults and its fingerprint filled in. The
// fields that go into the claim are left for the store to check.
func (op Op) withDefaults() (_ Op, err error) {
	switch {
	case op.Input != nil && op.Fingerprint != "":
		return op, errors.New("Op.Input and Op.Fingerprint: give one, not both")
	case op.Retries < 0:
		return op, errors.New("Op.Retries: must not be negative")
	case op.Input != nil:
		op.Fingerprint, err = Fingerprint(op.Input)
		if err != nil {
			return op, fmt.Errorf("Op.Input: %w", err)
		}
	case op.Fingerprint == api.Empty:
		op.Fingerprint = ""
	}
	err = cmp.Or(
		duration.Check("Op.Timeout", op.Timeout, api.MaxTTL), duration.Check("Op.Wait", max(op.Wait, 0), api.MaxTTL),
		duration.Check("Op.Backoff", op.Backoff, api.MaxTTL), duration.Check("Op.Settle", op.Settle, api.MaxTTL),
		duration.Check("Op.Grace", op.Grace, api.MaxTTL),
	)
	if op.Note == api.Empty {
		op.Note = ""
	}
	op.Lease = cmp.Or(op.Lease, api.DefaultLease)
	op.Wait = cmp.Or(op.Wait, DefaultWait)
	op.Backoff = cmp.Or(op.Backoff, DefaultBackoff)
	op.Settle = cmp.Or(op.Settle, DefaultSettle)
	return op, err
}

// claim returns op's claim, under key.
func (op Op) claim(key string) api.Claim {
	return api.Claim{
		Namespace: op.Namespace, Key: key, Step: op.Step, Fingerprint: op.Fingerprint,
		Lease: op.Lease, TTL: op.TTL, Note: op.Note,
	}
}

// sameAs reports whether record is for the same request as op.
func (op Op) sameAs(record api.Record) bool {
	return record.Fingerprint == op.Fingerprint && record.Step == op.Step
}
