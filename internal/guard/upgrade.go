package guard

import (
	"context"
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// This file reads records that the first release stored. The project promises that such records
// still answer their retries, so this code must stay.

// Do is [once.Do] for a guard whose fingerprints have changed since the first release.
//
// legacy returns op as the first release would have made it. Do calls legacy only if op is refused
// because of a record with another fingerprint or step. If that record matches the legacy op, Do
// repeats the call with the legacy op.
func Do[T any](ctx context.Context, store *api.Store, op once.Op, legacy func() once.Op,
	fn func(context.Context) (T, error), options ...once.Option[T],
) (once.Result[T], error) {
	result, err := once.Do(ctx, store, op, fn, options...)
	refused, ok := errors.AsType[*once.Error](err)
	if !ok || refused.Code != once.Mismatch && refused.Code != once.StepHeld {
		return result, err
	}
	old, found := legacy(), refused.Record
	if found.Fingerprint == old.Fingerprint && found.Step == old.Step || found.Fingerprint == fingerprint.OfCopy(old.Fingerprint, old.Step) {
		return once.Do(ctx, store, old, fn, options...)
	}
	return result, err
}
