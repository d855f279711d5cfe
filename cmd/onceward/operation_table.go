package main

import (
	"cmp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/wire"
)

// operationSpec holds what is particular to the command for one operation. The command's flags
// come from the operation's fields in package wire.
type operationSpec struct {
	arguments, short, long, example string

	// An operation that creates records refuses mangled names outright. The others accept one if
	// a record is stored under it. (A release by attempt does not count as creating a record,
	// because the record that it leaves can only stop its own claim.)
	createsRecords bool
	createsStore   bool // It may create a store in an empty --data directory.
	freesKey       bool // It lets the key run again, so it is refused while the key's job runs.

	// commandLineOnly lists the fields whose variables are ignored. They confirm something about
	// one call, whereas a variable may have been set for other commands.
	commandLineOnly []string

	fieldHelp map[string]string      // overrides the common fieldHelp
	advice    map[api.Outcome]string // overrides outcomeAdvice
}

var operationSpecs = map[wire.Op_Kind]operationSpec{
	wire.Op_CLAIM: {
		arguments: "[KEY]", short: "Ask for the right to run a side effect",
		long: "Run the effect only if the outcome is claimed, and then commit with the token.\n" +
			"With --step and no key, the store mints a key. After a refusal, --field token prints nothing.",
		example: `  if token=$(onceward claim pay-7 --fingerprint "42.00 EUR" --field token); then
    charge && onceward commit pay-7 --token "$token" --result '{"charge":"ch_1"}'
  fi`,
		createsRecords: true, createsStore: true, commandLineOnly: []string{"reconcile"},
	},
	wire.Op_COMMIT: {
		arguments: "KEY --token TOKEN", short: "Store the result of an effect that ran",
		long:    "Every later claim of the key is answered with this result, until the record's TTL ends.",
		example: `  onceward commit pay-7 --token "$token" --result '{"charge":"ch_1"}'`,
		advice:  map[api.Outcome]string{api.Mismatch: "this token has committed another result, which is kept"},
	},
	wire.Op_LOOKUP: {
		arguments: "[KEY]", short: "Show the record of a key or a step",
		long: "The exit code is 0 even if there is no record, so check the state, which is then absent.",
		example: "  onceward lookup pay-7 --wait 10s\n  onceward lookup --step order-7/pay --field state\n" +
			"  onceward lookup 8e03978e --namespace payments --scope 'X-Account-Id: 42'",
	},
	wire.Op_RENEW: {
		arguments: "KEY --token TOKEN", short: "Extend a lease",
		long:    "A new lease starts now. If the record had fallen into doubt, it becomes pending again.",
		example: `  onceward renew pay-7 --token "$token" --lease 5m`,
	},
	wire.Op_ABANDON: {
		arguments: "KEY --token TOKEN", short: "Say that you cannot tell whether the effect ran",
		long:    "The lease ends now. The record is in doubt until somebody finds out what happened.",
		example: `  onceward abandon pay-7 --token "$token" --note "the bank timed out"`,
	},
	wire.Op_RELEASE: {
		arguments: "[KEY]", short: "Say that the effect did not run, and free the key",
		long:     "Give --token to hand a grant back, or --attempt to withdraw a claim whose reply never came.",
		example:  `  onceward release pay-7 --token "$token"`,
		freesKey: true,
	},
	wire.Op_SEAL: {
		arguments: "KEY", short: "Make sure that a key has not run and never will",
		long:           "The outcome is ok if the key is sealed. To seal a pending or in-doubt record, give its --token.",
		example:        "  onceward seal pay-7 --ttl 7d",
		createsRecords: true,
	},
	wire.Op_MARK: {
		arguments: "KEY", short: "Claim and commit at once, to drop duplicates",
		long:           "The outcome is claimed the first time, and replay after that.",
		example:        "  onceward mark event-1041 --ttl 7d && handle-event",
		createsRecords: true, createsStore: true,
		advice: map[api.Outcome]string{api.Claimed: "this is the first time"},
	},
	wire.Op_REOPEN: {
		arguments: "KEY --token TOKEN --note WHY", short: "Let a committed or sealed key run again",
		long: "The record is released and its result is dropped, so first make sure that the effect did not happen.\n" +
			"You need the admin role, and the token that lookup shows. A key sealed without a grant has no token.\n" +
			"If another key was given a copy of the result, it keeps that copy until you reopen it too.",
		example:  `  onceward reopen invoices-2026-12 --namespace run --token 1798200000000000 --note "it sent no mail"`,
		freesKey: true, commandLineOnly: []string{"token", "note"},
		fieldHelp: map[string]string{
			"token": "the record's `TOKEN`, if it has one; no variable sets this flag",
			"note":  "`WHY` the key may run again, which replaces the record's note; no variable sets this flag",
		},
		advice: map[api.Outcome]string{
			api.OK:    "the key is free, and its next claim will run it",
			api.Stale: "the key is not committed or sealed under that token; nothing was changed. Look at the record, and give its --token, if it has one",
		},
	},
}

// fieldHelp is the usage of the flag for each field of an operation or a listing.
var fieldHelp = map[string]string{
	"namespace":   "the key's `NAMESPACE` (default \"default\")",
	"fingerprint": "a `DIGEST` of the request; the same key with another digest is refused",
	"step":        "the business `STEP`, such as order-7/pay; a second key on it is refused",
	"lease":       "the key falls into doubt if its holder is silent for this `DURATION` (default 30s)",
	"ttl":         "keep the settled record for this `DURATION` (default 24h)",
	"attempt":     "the random `ID` of one call; leave it out unless you resend or withdraw that call",
	"takeover":    "take over the in-doubt record that has this `TOKEN`",
	"reconcile":   "with --takeover, promise to run no effect; the settling delay then does not restart, and a paused store allows the claim",
	"token":       "the `TOKEN` that the claim returned",
	"note":        "`TEXT` for whoever has to reconcile the record",
	"traceparent": "the W3C `TRACEPARENT` of the caller's span, for the record to keep",
	"result":      "the `RESULT`: JSON, stored without its whitespace, or any other text",
	"free_step":   "let another key claim the step",
	"wait":        "while the record is pending, wait for up to this `DURATION` (at most 1m)",

	"all_namespaces": "list every namespace, even if ONCEWARD_NAMESPACE is set",
	"state":          "list only records in this `STATE`: pending, in_doubt, committed, released or sealed",
	"prefix":         "list only keys that start with `TEXT`",
	"older_than":     "list only records whose age is at least this `DURATION`",
	"cursor":         "continue from the `CURSOR` at which --limit stopped",
	"limit":          "stop after `N` records (default all)",
}

// outcomeAdvice tells the user what each outcome means.
var outcomeAdvice = map[api.Outcome]string{
	api.Claimed:    "run it, then commit with the token",
	api.OK:         "",
	api.Replay:     "it has already run; do not run it again",
	api.InProgress: "somebody is running it; wait for the result with lookup --wait",
	api.InDoubt:    "it may have run; find out, and then say so with resolve",
	api.StepHeld:   "the step belongs to the key below; retry under that key",
	api.Stale:      "that token or attempt does not hold the key; nothing was changed",
	api.Mismatch:   "the key was used with another fingerprint or step",
	api.Sealed:     "it has not run, and may not",
	api.Expired:    "this minted key has expired or never existed; the store cannot say whether it ran",
}

func (s operationSpec) adviceFor(outcome api.Outcome) string {
	common, known := outcomeAdvice[outcome]
	if !known {
		return "refused"
	}
	return cmp.Or(s.advice[outcome], common)
}
