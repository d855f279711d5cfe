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

// This file reads records that the first release stored. The project promises that such records
// still answer their retries, so this code must stay.

// legacyOp returns op with the fingerprint and the step that the first release would have given it.
// That release left the tenant out of the fingerprint, and kept separate steps for each credential.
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

// legacyStepHeld reports whether a record that the first release stored holds the request's step.
// Under a credential that release gave the step another name, so a claim would not find the record.
func (x *exchange) legacyStepHeld(ctx context.Context) (bool, error) {
	if x.sharedPrefix == "" || x.step == "" {
		return false, nil
	}
	answer, err := x.store.Lookup(ctx, api.Lookup{Namespace: x.opts.Namespace, Step: x.prefix + x.step})
	if answer.Record.Redacted { // Nothing says any more whether it was a final failure, so neither name of the step is safe.
		return false, &once.Error{Code: once.NotKept, Record: answer.Record}
	}
	if answer.Record.State == api.StateCommitted { // It holds the step unless it is a final failure.
		var stored envelope.Of[jsontext.Value]
		_ = json.Unmarshal(answer.Record.Result, &stored) // A result in another format counts as a success.
		return stored.Error == nil, nil
	}
	return answer.Record.State == api.StatePending || answer.Record.State == api.StateInDoubt, err
}
