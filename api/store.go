package api

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/base/timeout"
)

// Store is an idempotency store. It is safe for concurrent use, and concurrent
// calls share round trips and disk syncs.
//
// A call ends when its context does or after the store's timeout, whichever
// comes first. Its error, if any, is an [*Error].
type Store struct {
	backend     Backend
	timeout     time.Duration
	withdrawals *withdrawals
	brake       brake
	close       func() error
}

// StoreOptions adjusts [NewStore].
type StoreOptions struct {
	// Timeout bounds each call, not counting a lookup's wait. The default is
	// [DefaultTimeout].
	Timeout time.Duration
}

// NewStore returns a Store that runs on backend, and owns it. Programs get
// theirs from engine.Open, raftfsm.Open or client.Dial.
func NewStore(backend Backend, opts StoreOptions) *Store {
	s := &Store{backend: backend, timeout: opts.Timeout, withdrawals: newWithdrawals(backend)}
	if s.timeout <= 0 {
		s.timeout = DefaultTimeout
	}
	s.close = sync.OnceValue(func() error {
		s.withdrawals.close()
		return backend.Close()
	})
	return s
}

// Claim asks for the right to run a side effect. Run it only if the outcome is
// [Claimed], and then settle the record with the token that the answer carries.
func (s *Store) Claim(ctx context.Context, op Claim) (Answer, error) { return s.Do(ctx, op) }

// Commit stores a result. The outcome is [OK], [Stale] if the token no longer
// holds the key, or [Mismatch] if the token committed another result.
func (s *Store) Commit(ctx context.Context, op Commit) (Answer, error) { return s.Do(ctx, op) }

// Lookup reads a record. The outcome is [OK], for an absent record too.
func (s *Store) Lookup(ctx context.Context, op Lookup) (Answer, error) { return s.Do(ctx, op) }

// Renew extends a lease. The outcome is [OK] or [Stale].
func (s *Store) Renew(ctx context.Context, op Renew) (Answer, error) { return s.Do(ctx, op) }

// Abandon leaves a record in doubt. The outcome is [OK] or [Stale].
func (s *Store) Abandon(ctx context.Context, op Abandon) (Answer, error) { return s.Do(ctx, op) }

// Release frees a key whose side effect did not run. The outcome is [OK] or
// [Stale].
func (s *Store) Release(ctx context.Context, op Release) (Answer, error) { return s.Do(ctx, op) }

// Seal bars a key from running. The outcome is [OK] if it has not run and now
// never will; otherwise [Replay], [InProgress], [InDoubt] or [Expired].
func (s *Store) Seal(ctx context.Context, op Seal) (Answer, error) { return s.Do(ctx, op) }

// Mark records a key as done. The outcome is [Claimed] the first time, and
// otherwise as for [Store.Claim].
func (s *Store) Mark(ctx context.Context, op Mark) (Answer, error) { return s.Do(ctx, op) }

// Reopen lets a committed or sealed key run again. The outcome is [OK], or [Stale]
// if the record is not settled under that token.
func (s *Store) Reopen(ctx context.Context, op Reopen) (Answer, error) { return s.Do(ctx, op) }

// Redact erases a key's result and notes. The outcome is [OK], even if there were none.
func (s *Store) Redact(ctx context.Context, op Redact) (Answer, error) { return s.Do(ctx, op) }

// Do executes any one operation.
func (s *Store) Do(ctx context.Context, op Op) (Answer, error) {
	prepared, invalid := s.prepare(ctx, op)
	if invalid != nil {
		return Answer{}, invalid
	}
	results, err := s.execute(ctx, []Op{op}, []Op{prepared})
	if err != nil {
		return Answer{}, err
	}
	if results[0].Err != nil {
		return Answer{}, results[0].Err
	}
	return results[0].Answer, nil
}

// Batch applies ops in order and returns a result for each. It is not a transaction: a bad
// operation gets an error in its result, and the others go ahead. An error from Batch itself
// applies to all of them.
//
// A key is granted at most once in a batch. If the batch repeats it, the repeat gets [InProgress]
// or [Replay], even under the same Attempt.
func (s *Store) Batch(ctx context.Context, ops ...Op) ([]Result, error) {
	if len(ops) > MaxBatchOps {
		return nil, refuse(TooLarge, "ops: %d operations is over the limit of %d a batch", len(ops), MaxBatchOps)
	}
	refusals := map[int]*Error{}
	given, prepared := make([]Op, 0, len(ops)), make([]Op, 0, len(ops))
	for i, op := range ops {
		p, invalid := s.prepare(ctx, op)
		if invalid == nil && waitOf(p) > 0 {
			invalid = refuse(Invalid, "wait: a lookup in a batch cannot wait")
		}
		if invalid == nil {
			given, prepared = append(given, op), append(prepared, p)
			continue
		}
		refusals[i] = invalid
	}
	var answers []Result
	if len(prepared) > 0 {
		var err error
		answers, err = s.execute(ctx, given, prepared)
		if err != nil {
			return nil, err
		}
		grantOnce(answers)
		if len(refusals) == 0 {
			return answers, nil
		}
	}
	results := make([]Result, len(ops))
	for i := range results {
		results[i].Err = refusals[i]
		if results[i].Err == nil {
			results[i], answers = answers[0], answers[1:]
		}
	}
	return results, nil
}

// execute sends the prepared operations to the backend. It needs them as they were given too, to
// know which claims had no attempt of the caller's and so are ours to withdraw.
func (s *Store) execute(ctx context.Context, given, prepared []Op) ([]Result, error) {
	limited := timeout.After(ctx, s.timeout+waitOf(prepared[0]))
	defer limited.Release()
	results, err := s.send(limited, prepared)
	s.withdrawals.unanswered(ctx, given, prepared, results, err)
	s.brake.hold(limited, prepared, results)
	// A server only sends results on, so the engine gives it the stored bytes themselves. A backend
	// that stands in between may change them.
	if relay.IsIndirect(ctx, s) {
		for i := range results {
			results[i].Record.Result = bytes.Clone(results[i].Record.Result)
		}
	}
	return results, err
}

func waitOf(op Op) time.Duration {
	lookup, _ := op.(Lookup)
	return lookup.Wait
}

// Close releases the store and whatever it runs on. It always returns, and may
// be called more than once. Later calls fail with [Unavailable].
func (s *Store) Close() error { return s.close() }
