package api

import "time"

// Op is one operation of a batch: a [Claim], [Commit], [Lookup], [Renew],
// [Abandon], [Release], [Seal], [Mark] or [Reopen], by value.
//
// In each of them a zero field is left out, and Namespace defaults to
// [DefaultNamespace]. Later releases add fields, so name those that you set.
type Op interface {
	// prepare checks the operation and fills in its defaults.
	prepare() (Op, *Error)
}

// Empty stands for the empty string in a Note or Fingerprint, where "" would
// leave the field out and so keep the record's value.
const Empty = "\xffempty\xff" // not UTF-8, so no real text is mistaken for it

// Claim asks for the right to run a side effect.
type Claim struct {
	Namespace string

	// Key is the idempotency key. If only a Step is given, the store mints it.
	Key string

	// Fingerprint is a digest of the request, as text. A claim on the same key
	// with another fingerprint is refused with [Mismatch].
	Fingerprint string

	// Step names the business step, such as "order-7/pay". While this key
	// holds it, any other that names it gets [StepHeld].
	Step string

	// Lease is how long the holder may stay silent before the record is in
	// doubt. The default is [DefaultLease].
	Lease time.Duration

	// TTL is how long the record is kept once settled. It must exceed the
	// longest retry. The default is [DefaultTTL].
	TTL time.Duration

	// Attempt identifies this one call, so that a resend of it is granted
	// again. Leave it out: the Store then picks one, and withdraws the claim
	// if the call fails with its effect unknown. Two callers that share an
	// attempt are both granted, so never store one or derive it from the key.
	Attempt string

	// Takeover is the token of the in-doubt record that the caller looked at.
	// It needs Key. Fingerprint, Step, TTL and Note, if left out, keep the
	// record's values.
	Takeover Token

	// Reconcile promises that this takeover only asks what happened, and causes no
	// effect itself. The record then keeps its [Record.QuietSince]. To run the
	// work afterwards, release the key and claim it again, in one batch.
	Reconcile bool

	// Note is what whoever reconciles the record will need to know.
	Note string
}

// Commit stores the result of the side effect that Token was granted for.
type Commit struct {
	Namespace string
	Key       string
	Token     Token
	Result    []byte
	FreeStep  bool   // let another key claim the record's step
	Note      string // replaces the record's
}

// Lookup reads the record of Key, or the record last granted under Step.
type Lookup struct {
	Namespace string
	Key       string
	Step      string

	// Wait holds the answer back, for at most this long, while the record is
	// pending. A batch cannot wait.
	Wait time.Duration
}

// Renew makes an open record pending for Lease from now.
type Renew struct {
	Namespace string
	Key       string
	Token     Token
	Lease     time.Duration // the default is DefaultLease
}

// Abandon says "I cannot tell whether it ran": the lease ends now, and the
// record is in doubt.
type Abandon struct {
	Namespace string
	Key       string
	Token     Token
	Note      string // replaces the record's
}

// Release says "it did not run", which frees the key and its step.
//
// With Key and Token it gives a grant back. With Attempt it withdraws a claim
// whose reply never came, and bars that claim should it still arrive; give
// Step in place of Key if the claim had no key.
type Release struct {
	Namespace string
	Key       string
	Token     Token
	Step      string
	Attempt   string
	Note      string // replaces the record's
}

// Seal makes "it did not run" final, so that a claim still in transit is
// refused. Sealing an open record needs its Token.
type Seal struct {
	Namespace string
	Key       string
	Token     Token
	TTL       time.Duration // the default is DefaultTTL
	Note      string        // replaces the record's
}

// Mark claims and commits in one write, for at-most-once deduplication. Its
// fields are those of [Claim] and [Commit], but Key is required.
type Mark struct {
	Namespace   string
	Key         string
	Fingerprint string
	Step        string
	TTL         time.Duration
	Attempt     string
	Note        string
	Result      []byte
}

// Reopen turns a committed or sealed record into a released one, and drops its
// result, so that the key can run again. It is for an operator who knows that the
// record is wrong. Over HTTP it needs the admin role.
type Reopen struct {
	Namespace string
	Key       string
	Token     Token  // the record's; a key that was sealed without a grant has none
	Note      string // why; it is required, and replaces the record's
}
