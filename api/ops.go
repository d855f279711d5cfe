package api

import (
	"time"

	"github.com/onceward/onceward/internal/base/relay"
)

// Op is one operation: a [Claim], [Commit], [Lookup], [Renew], [Abandon], [Release], [Seal], [Mark],
// [Reopen] or [Redact], passed by value.
//
// In each of them, a field with its zero value counts as left out, and Namespace defaults to
// [DefaultNamespace]. Later releases may add fields, so write literals with field names.
//
// Actor is the name that a write has in the key's history. The default is the local user. Only a
// store in this process believes it: a server puts the name of the caller's access token there.
type Op interface {
	// prepare checks the operation and fills in its defaults.
	prepare(by relay.Actor) (Op, *Error)

	// describe returns the operation's name in the contract, and its namespace.
	describe() (name, namespace string)
}

// Empty stands for the empty string in a Note or Fingerprint. There, "" means that the field is
// left out, which keeps the record's value.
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

	// Attempt identifies this one call, so that a resend of it gets the same grant. Usually leave
	// it out: the Store then picks one, and withdraws the claim if the call fails with its effect
	// unknown. Two callers that share an attempt are both granted, so never store one or derive it
	// from the key.
	Attempt string

	// Takeover claims a record that is in doubt. Set it to the token that you saw in that record,
	// and give Key too. If Fingerprint, Step, TTL or Note is left out, the record keeps its value.
	Takeover Token

	// Reconcile promises that this takeover only asks what happened, and causes no
	// effect itself. The record then keeps its [Record.QuietSince]. To run the
	// work afterwards, release the key and claim it again, in one batch.
	Reconcile bool

	// Note is free text for whoever may have to reconcile the record, such as the id under which to
	// look for the effect.
	Note string

	// Traceparent is a W3C traceparent of version 00, which the record keeps; see [Record.Traceparent].
	// The default is that of the context's OpenTelemetry span, if that is sampled.
	Traceparent string

	Actor string
}

// Commit stores the result of the side effect that Token was granted for.
type Commit struct {
	Namespace string
	Key       string
	Token     Token
	Result    []byte
	FreeStep  bool   // let another key claim the record's step
	Note      string // replaces the record's note
	Actor     string
}

// Lookup reads the record of Key, or the record last granted under Step.
type Lookup struct {
	Namespace string
	Key       string
	Step      string

	// Wait delays the answer while the record is pending, for at most this long. A lookup in a
	// batch cannot wait.
	Wait time.Duration
}

// Renew makes an open record pending for Lease from now.
type Renew struct {
	Namespace string
	Key       string
	Token     Token
	Lease     time.Duration // the default is DefaultLease
	Actor     string
}

// Abandon says "I cannot tell whether it ran": the lease ends now, and the
// record is in doubt.
type Abandon struct {
	Namespace string
	Key       string
	Token     Token
	Note      string // replaces the record's note
	Actor     string
}

// Release says "it did not run", which frees the key and its step.
//
// With Key and Token, it gives a grant back. With Attempt, it withdraws a claim whose reply never
// came, and the store refuses that claim if it arrives later. If the claim had no key, give Step in
// place of Key.
type Release struct {
	Namespace string
	Key       string
	Token     Token
	Step      string
	Attempt   string
	Note      string // replaces the record's note
	Actor     string
}

// Seal makes "it did not run" final, so that a claim still in transit is
// refused. Sealing an open record needs its Token.
type Seal struct {
	Namespace string
	Key       string
	Token     Token
	TTL       time.Duration // the default is DefaultTTL
	Note      string        // replaces the record's note
	Actor     string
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
	Traceparent string
	Actor       string
}

// Reopen turns a committed or sealed record into a released one, and drops its
// result, so that the key can run again. It is for an operator who knows that the
// record is wrong. Over HTTP it needs the admin role.
type Reopen struct {
	Namespace string
	Key       string
	Token     Token  // the record's token; a key that was sealed without a grant has none
	Note      string // the reason, which is required and replaces the record's note
	Actor     string
}

// Redact erases the result and the notes of a key, in its record and in its history. The record keeps
// its state and its expiry, so it still bars a second run. The bytes stay in the store's files until
// the next [Store.Scrub].
//
// If a guard has copied the result to fresh keys that repeated its call, it is erased under all of them.
type Redact struct {
	Namespace string
	Key       string
	Actor     string
}
