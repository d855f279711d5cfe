package api

import "time"

// State is where a record stands. Pending and in-doubt records are open;
// committed, released and sealed ones are settled, and expire by TTL.
type State string

// The states of a record.
const (
	StateAbsent    State = "absent"    // no record: never seen, or expired
	StatePending   State = "pending"   // a holder is running it, and its lease is live
	StateInDoubt   State = "in_doubt"  // the lease ended before it was settled; never expires
	StateCommitted State = "committed" // it ran, and the result is stored
	StateReleased  State = "released"  // it did not run, and is free to claim
	StateSealed    State = "sealed"    // it did not run, and may not
)

// Token is a fencing token. Each grant gets a new one, greater than every
// earlier token in its namespace. Zero means none.
type Token uint64

// MintedPrefix starts every key that the store mints. If such a key has no record, the record has
// expired or the key was made up, so the store refuses it with [Expired].
const MintedPrefix = "onceward_"

// Record is what the store knows of a key. Fields that do not apply are zero.
type Record struct {
	Namespace   string
	Key         string
	State       State
	Fingerprint string
	Step        string
	Token       Token // the latest grant's token
	Attempts    int   // the number of grants so far
	Note        string
	Result      []byte // set only with the outcome Replay, OK, or a mark's Claimed
	Redacted    bool   // it was committed, and its result has been erased
	TTL         time.Duration
	CreatedAt   time.Time
	UpdatedAt   time.Time
	LeaseUntil  time.Time // set while the record is open
	ExpiresAt   time.Time // set once the record is settled

	// InDoubtSince is when the record fell into doubt. Takeovers do not change it. It is cleared
	// when the record is settled, or when its first holder renews the lease after all.
	InDoubtSince time.Time

	// QuietSince is when the last holder that may have caused the effect fell silent. A request
	// that this holder sent may still be on its way, so wait from this time before concluding that
	// the effect did not happen. A pending record has it only while a [Claim.Reconcile] takeover
	// holds the record. In a restored store, it is no earlier than the restore.
	QuietSince time.Time

	// Traceparent is that of the last grant that may have caused the effect, so a [Claim.Reconcile]
	// takeover does not change it. It is empty if that grant had none, and after a [Reopen].
	Traceparent string
}

// Outcome is what the store decided. Treat one that you do not know as a
// refusal: later releases may add more.
type Outcome string

// The outcomes of an operation.
const (
	Claimed    Outcome = "claimed"     // granted: the only outcome that permits the side effect
	OK         Outcome = "ok"          // done as asked
	Replay     Outcome = "replay"      // it already ran; the record has the result
	InProgress Outcome = "in_progress" // another holder is running it
	InDoubt    Outcome = "in_doubt"    // it may have run; reconcile it under a takeover
	StepHeld   Outcome = "step_held"   // another key holds the step; the record is that key's
	Stale      Outcome = "stale"       // the token or attempt does not hold the key
	Mismatch   Outcome = "mismatch"    // the key was used with another fingerprint, step or result
	Sealed     Outcome = "sealed"      // the key is sealed and may not run
	Expired    Outcome = "expired"     // a minted key with no record
)

// Answer is the store's reply to one operation.
type Answer struct {
	Outcome Outcome
	Record  Record

	// Now is when the answer was true, by the store's clock. Measure a record's deadlines against
	// it, not the local clock. It goes back only if a wrong clock meets a restart, and never to before
	// a write.
	Now time.Time
}

// Result is the answer to one operation in a batch, or the error that it got instead.
type Result struct {
	Answer
	Err *Error
}
