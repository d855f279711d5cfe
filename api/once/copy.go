package once

import (
	"cmp"
	"context"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// A call under a fresh key can be answered with the result of the key that holds its step. That
// result is then copied to the fresh key. Otherwise a retry under the fresh key would run the work
// once the step was freed or its holder had expired.
//
// The copy cannot name the step, because the original record holds it. The step goes into the
// copy's fingerprint instead. A later claim of the fresh key is therefore answered with a mismatch,
// which [call.handleMismatch] recognises and turns into a replay.

// copyToOwnKey copies the result in res to the caller's key if another key recorded it, and then
// returns res. If the caller's key has gained a record in the meantime, that record must give the
// answer, so copyToOwnKey returns nil.
func (c *call[T]) copyToOwnKey(ctx context.Context, res *tryResult[T]) *tryResult[T] {
	if res == nil || res.owner == "" || c.op.Key == "" || c.op.Key == res.owner {
		return res
	}
	answer, err := c.store.Mark(context.WithoutCancel(ctx), api.Mark{
		Namespace: c.op.Namespace, Key: c.op.Key, Fingerprint: fingerprint.OfCopy(c.op.Fingerprint, c.op.Step),
		TTL: c.op.TTL, Note: names.CopyOf + res.owner, Result: res.record.Result,
	})
	switch {
	case !res.Replayed || res.Reconciled: // This call produced the value, so return it even without a copy.
		res.cause = joinErrors(res.cause, err)
		if err != nil && res.code == "" {
			res.code = Unrecorded
		}
	case err != nil:
		return storeFailed[T](api.Record{}, err)
	case answer.Outcome != api.Claimed:
		c.key = c.op.Key
		return nil
	}
	return res
}

// handleMismatch replays record if it is a copy of this call's result, and otherwise refuses the
// call.
func (c *call[T]) handleMismatch(ctx context.Context, record api.Record) *tryResult[T] {
	if c.op.Step == "" || record.Fingerprint != fingerprint.OfCopy(c.op.Fingerprint, c.op.Step) {
		return refused[T](Mismatch, record, nil)
	}
	answer, err := c.store.Lookup(ctx, api.Lookup{Namespace: record.Namespace, Key: record.Key})
	if err != nil {
		return storeFailed[T](record, err)
	}
	if answer.Record.Token != record.Token { // The copy has expired since the claim.
		return nil
	}
	res := replay[T](answer.Record)
	res.Key = cmp.Or(strings.TrimPrefix(record.Note, names.CopyOf), record.Key) // A redaction erases the note.
	return res
}
