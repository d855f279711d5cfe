package main

import (
	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/wire"
)

var operationHelp = map[wire.Op_Kind]struct{ arguments, short, long, example string }{
	wire.Op_CLAIM: {
		"[KEY]", "Ask for the right to run a side effect",
		"Run the effect only if the outcome is claimed, and then commit with the token.\n" +
			"With --step and no key, the store mints a key. After a refusal, --field token prints nothing.",
		`  if token=$(onceward claim pay-7 --fingerprint "42.00 EUR" --field token); then
    charge && onceward commit pay-7 --token "$token" --result '{"charge":"ch_1"}'
  fi`,
	},
	wire.Op_COMMIT: {
		"KEY --token TOKEN", "Store the result of an effect that ran",
		"Every later claim of the key is answered with this result, until its TTL ends.",
		`  onceward commit pay-7 --token "$token" --result '{"charge":"ch_1"}'`,
	},
	wire.Op_LOOKUP: {
		"[KEY]", "Show the record of a key or a step",
		"The exit code is 0 for an absent record too: read its state.",
		"  onceward lookup pay-7 --wait 10s\n  onceward lookup --step order-7/pay --field state",
	},
	wire.Op_RENEW: {
		"KEY --token TOKEN", "Extend a lease",
		"The record is pending for the lease from now, even if it had fallen into doubt.",
		`  onceward renew pay-7 --token "$token" --lease 5m`,
	},
	wire.Op_ABANDON: {
		"KEY --token TOKEN", "Say that you cannot tell whether it ran",
		"The lease ends now. The record is in doubt until somebody reconciles it.",
		`  onceward abandon pay-7 --token "$token" --note "the bank timed out"`,
	},
	wire.Op_RELEASE: {
		"[KEY]", "Say that it did not run, and free the key",
		"Give --token to hand a grant back, or --attempt to withdraw a claim whose reply never came.",
		`  onceward release pay-7 --token "$token"`,
	},
	wire.Op_SEAL: {
		"KEY", "Make sure that a key has not run and never will",
		"The outcome is ok if so. Sealing a pending or in-doubt record needs its --token.",
		"  onceward seal pay-7 --ttl 7d",
	},
	wire.Op_MARK: {
		"KEY", "Claim and commit at once, to drop duplicates",
		"The outcome is claimed the first time, and replay after that.",
		"  onceward mark event-1041 --ttl 7d && handle-event",
	},
	wire.Op_REOPEN: {
		"KEY --token TOKEN --note WHY", "Let a committed or sealed key run again",
		"The record is released and its result is dropped, so first make sure that the effect did not happen.\n" +
			"It needs an admin. Lookup shows the token; a key that was sealed without a grant has none.\n" +
			"A key that was given a copy of the result keeps it, until that key is reopened too.",
		`  onceward reopen invoices-2026-12 --namespace run --token 1798200000000000 --note "it sent no mail"`,
	},
}

var fieldHelp = map[string]string{
	"namespace":   "the key's `NAMESPACE` (default \"default\")",
	"fingerprint": "a `DIGEST` of the request; the same key with another is refused",
	"step":        "the business `STEP`, such as order-7/pay; a second key on it is refused",
	"lease":       "the `DURATION` that the holder may stay silent for (default 30s)",
	"ttl":         "the `DURATION` that the settled record is kept for (default 24h)",
	"attempt":     "the random `ID` of one call; leave it out unless you resend or withdraw that call",
	"takeover":    "take over the in-doubt record that has this `TOKEN`",
	"reconcile":   "with --takeover, promise only to ask what happened; the settling delay then goes on, and a paused store allows it",
	"token":       "the `TOKEN` that the claim returned",
	"note":        "`TEXT` for whoever has to reconcile the record",
	"result":      "the `RESULT`: JSON, stored without its whitespace, or any other text",
	"free_step":   "let another key claim the step",
	"wait":        "while the record is pending, wait for up to this `DURATION` (at most 1m)",

	"all_namespaces": "list every namespace, even if ONCEWARD_NAMESPACE is set",
	"state":          "only this `STATE`: pending, in_doubt, committed, released or sealed",
	"prefix":         "only keys that start with `TEXT`",
	"older_than":     "only records whose age is at least this `DURATION`",
	"cursor":         "go on from the `CURSOR` at which --limit stopped",
	"limit":          "stop after `N` records (default all)",
}

// ownFieldHelp replaces fieldHelp where a field means something else to one operation.
var ownFieldHelp = map[wire.Op_Kind]map[string]string{
	wire.Op_REOPEN: {
		"token": "the record's `TOKEN`, if it has one; no variable sets it",
		"note":  "`WHY` the key may run again, which replaces the record's note; no variable sets it",
	},
}

// advice says what an outcome means for the person who got it.
func advice(kind wire.Op_Kind, outcome api.Outcome) string {
	switch outcome {
	case api.Claimed:
		if kind == wire.Op_MARK {
			return "this is the first time"
		}
		return "run it, then commit with the token"
	case api.OK:
		if kind == wire.Op_REOPEN {
			return "the key is free, and its next claim will run it"
		}
		return ""
	case api.Replay:
		return "it has already run; do not run it again"
	case api.InProgress:
		return "somebody is running it; wait for the result with lookup --wait"
	case api.InDoubt:
		return "it may have run; find out, and then say so with resolve"
	case api.StepHeld:
		return "the step belongs to the key below; retry under that key"
	case api.Stale:
		if kind == wire.Op_REOPEN {
			return "the key is not committed or sealed under that token; nothing was changed. Look at the record, and give its --token, if it has one"
		}
		return "that token or attempt does not hold the key; nothing was changed"
	case api.Mismatch:
		if kind == wire.Op_COMMIT {
			return "this token has committed another result, which is kept"
		}
		return "the key was used with another fingerprint or step"
	case api.Sealed:
		return "it has not run, and may not"
	case api.Expired:
		return "this minted key has expired or never existed; the store cannot say whether it ran"
	}
	return "refused"
}
