package mcpguard

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/notes"
)

// StatusDefinition is the entry for [StatusTool] in a listing of tools.
const StatusDefinition = `{"name":"` + StatusTool + `","title":"Did this call run?",` +
	`"description":"Tells whether the call with this ` + keyArgument + ` ran, and gives its result. It runs nothing. ` +
	`Use it after a timeout when you do not want to repeat the call. A call that has not run may still be on its way, ` +
	`so before you give it up or replace it with another, set seal to true, which makes sure that it never will.",` +
	`"inputSchema":{"type":"object","properties":{` +
	`"` + keyArgument + `":{"type":"string","description":"The key of the call to ask about."},` +
	`"seal":{"type":"boolean","description":"If the call has not run, bar it from ever running."}},` +
	`"required":["` + keyArgument + `"]},` +
	`"annotations":{"readOnlyHint":false,"destructiveHint":false,"idempotentHint":true,"openWorldHint":false}}`

// metaState is the member of _meta in which [StatusTool] gives the state of the key.
const metaState = "onceward/state"

// maxShownBytes limits the text that a status shows, and the text that is kept of an error too
// large to store.
const maxShownBytes = 16 << 10

// status answers a call of [StatusTool], which asks whether a key ran and may seal it.
func (x *exchange) status(ctx context.Context) jsonobject.Object {
	seal, ok := boolean(x.arguments, "seal")
	if x.key == "" || !ok {
		return Refusal(once.Invalid, "Give the %s of the call to ask about, and seal as true or false, if at all.", keyArgument)
	}
	answer, err := x.store.Lookup(ctx, api.Lookup{Namespace: x.Namespace, Key: x.storeKey()})
	minted := strings.HasPrefix(x.key, api.MintedPrefix)
	// A minted key has no prefix, so check by its step that it belongs to this scope.
	if minted && !strings.HasPrefix(answer.Record.Step, x.prefix) {
		answer.Record = api.Record{State: api.StateAbsent}
	} else if err == nil && seal {
		answer, err = x.store.Seal(ctx, api.Seal{Namespace: x.Namespace, Key: x.storeKey(), TTL: x.TTL})
	}
	if err != nil {
		x.Logger.Warn("onceward: unavailable", "call", StatusTool, "error", err)
		return Refusal(once.Unavailable, "The record of calls cannot be reached, so it is not known whether this call ran. Ask again shortly.")
	}
	// This answer gives the model the call's result, so it counts as a delivery.
	if r := answer.Record; r.State == api.StateCommitted {
		x.identity = identityOf(x.prefix, r.Fingerprint)
		x.attachEntries(ctx, r.Key)
	}
	return withMeta(withText(jsonobject.Object{}, x.describeState(ctx, answer.Record, minted)), metaState, answer.Record.State)
}

func (x *exchange) describeState(ctx context.Context, r api.Record, minted bool) string {
	const notFinal = " A call that is still on its way could yet run. To have it done, repeat it with the same key. To make sure that it never runs, ask again with seal set to true."
	switch r.State {
	case api.StateCommitted:
		return describeResult(r.Result)
	case api.StatePending:
		return "It is still running, and cannot be sealed. Wait a little, then ask again."
	case api.StateInDoubt:
		if question, _ := x.questionOf(ctx, r); question != nil {
			return awaitsInputAdvice(x.key)
		}
		return "It was started, and cannot be sealed. " + x.inDoubtAdvice(x.key)
	case api.StateSealed:
		return fmt.Sprintf("No: nothing has run under this key in the last %s, and it is sealed, so nothing will. If the action is still wanted, use a new key.", duration.Format(x.TTL))
	case api.StateReleased:
		return "No: it was tried, and nothing happened." + notFinal
	}
	if minted {
		return "It is not known: this key has expired, or was never given out. Check the outcome with a read-only tool."
	}
	return fmt.Sprintf("No: nothing has run under this key in the last %s.", duration.Format(x.TTL)) + notFinal
}

func describeResult(data []byte) string {
	const ran = "Yes, it ran. Do not repeat it. "
	switch s, final := readStored(data); {
	case final || s.result.True("isError"):
		return "It ran, and ended with an error. " + errorAdvice(final) + "\n" + notes.Clip(cmp.Or(textOf(s.result), envelope.Text(s.operatorValue)), maxShownBytes)
	case TaskID(s.result) != "":
		return taskStartedAdvice(s.result)
	case s.operatorValue != nil:
		return ran + "An operator has recorded this result:\n" + notes.Clip(envelope.Text(s.operatorValue), maxShownBytes)
	case s.result == nil:
		return ran + "Its result was not kept."
	default:
		return ran + "Its result was:\n" + notes.Clip(cmp.Or(textOf(s.result), string(s.result.Get("structuredContent"))), maxShownBytes)
	}
}

// boolean reads an optional boolean argument. It accepts one in quotes, since models often write
// that.
func boolean(arguments jsonobject.Object, name string) (value, ok bool) {
	text := strings.ToLower(strings.Trim(string(arguments.Get(name)), `"`))
	return text == "true", text == "true" || text == "false" || !arguments.Has(name)
}
