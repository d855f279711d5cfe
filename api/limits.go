package api

import "time"

// Defaults for the fields that an operation leaves out.
const (
	DefaultNamespace = "default"
	DefaultLease     = 30 * time.Second
	DefaultTTL       = 24 * time.Hour
	DefaultListLimit = 100

	// DefaultKeepHistory is how long events are kept, unless a [Policy] says otherwise.
	DefaultKeepHistory = 90 * 24 * time.Hour

	// DefaultTimeout bounds a call, not counting a lookup's wait.
	DefaultTimeout = 5 * time.Second
)

// Limits on sizes and counts. Exceeding one is a [TooLarge] error.
const (
	MaxNamespaceBytes   = 128
	MaxKeyBytes         = 1024 // also limits a step and a list's prefix
	MaxFingerprintBytes = 256
	MaxActorBytes       = 64
	MaxAttemptBytes     = 256
	MaxNoteBytes        = 4 << 10
	MaxResultBytes      = 1 << 20
	MaxListLimit        = 1000
	MaxBatchOps         = 1000
	MaxBatchBytes       = 8 << 20 // limits the operations and, separately, their answers
)

// Limits on durations. One out of range is an [Invalid] error. The store
// keeps time in microseconds and drops anything finer.
const (
	MinDuration = time.Millisecond // the shortest lease or TTL
	MaxLease    = 24 * time.Hour
	MaxTTL      = 3650 * 24 * time.Hour
	MaxWait     = time.Minute
)

// MaxToken is the largest token, and the largest integer that JavaScript
// keeps exactly.
const MaxToken Token = 1<<53 - 1

// MaxRate is the highest [Policy.Rate].
const MaxRate = 1_000_000
