package oncehttp

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// formerOp returns op as the first release made it, whose records must still answer
// their retries. That release knew no tenants, and each credential had its own steps.
func (x *exchange) legacyOp(op once.Op) once.Op {
	op.Fingerprint = fingerprint.Sequence(
		x.routeDigest(), fingerprint.Form(x.target.RawQuery), fingerprint.Body(x.r.Header.Get("Content-Type"), x.body),
	).String()
	op.Step = ""
	if x.step != "" {
		op.Step = x.prefix + x.step
	}
	return op
}

// formerStepHeld reports whether a record of the first release holds the request's
// step under a name that a claim would no longer meet.
func (x *exchange) legacyStepHeld(ctx context.Context) (bool, error) {
	if x.sharedPrefix == "" || x.step == "" {
		return false, nil
	}
	answer, err := x.store.Lookup(ctx, api.Lookup{Namespace: x.opts.Namespace, Step: x.prefix + x.step})
	if answer.Record.State == api.StateCommitted { // A final failure has freed its step.
		var stored envelope.Of[jsontext.Value]
		_ = json.Unmarshal(answer.Record.Result, &stored) // A result in any other format has no error.
		return stored.Error == nil, nil
	}
	return answer.Record.State == api.StatePending || answer.Record.State == api.StateInDoubt, err
}
