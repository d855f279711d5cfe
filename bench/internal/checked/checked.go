// Package checked calls a store and checks every answer. Keys and results are computed from a
// number, and the caller knows what has been done to each key, so the right answer is always known.
package checked

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench/internal/load"
)

// ErrWrongAnswer is wrapped by the error for an answer that a correct store cannot give.
var ErrWrongAnswer = errors.New("wrong answer")

// lease is so long that no record falls into doubt, however slow the store is.
const lease = api.MaxLease

// Records is an endless list of keys in a store. Its methods take a key's number in that list.
type Records struct {
	store     *api.Store
	namespace string
	ttl       time.Duration
	keys      load.Keys
	empty     bool
}

// New returns a list of keys that have never been used. Their records will last for ttl.
func New(store *api.Store, namespace string, ttl time.Duration) *Records {
	return &Records{store: store, namespace: namespace, ttl: ttl, keys: load.NewKeys()}
}

// WithEmptyResults makes every result empty, if empty is set. It returns r.
func (r *Records) WithEmptyResults(empty bool) *Records {
	r.empty = empty
	return r
}

func (r *Records) result(n uint64) []byte {
	if r.empty {
		return nil
	}
	return r.keys.Result(n)
}

// Unanswered is the error of a claim that failed, but that the store may still have granted.
type Unanswered struct {
	Key string
	Err error
}

func (u *Unanswered) Error() string { return "claim: " + u.Err.Error() }
func (u *Unanswered) Unwrap() error { return u.Err }

// Grant is the right to commit a key.
type Grant struct {
	n     uint64
	key   string
	token api.Token
}

// Claim claims a fresh key.
func (r *Records) Claim(ctx context.Context, n uint64) (Grant, error) {
	key := r.keys.Key(n)
	answer, err := r.claim(ctx, key)
	if err != nil {
		return Grant{}, err
	}
	return Grant{n, key, answer.Record.Token}, r.expect("claim", n, key, &answer, api.Claimed, api.StatePending)
}

func (r *Records) claim(ctx context.Context, key string) (api.Answer, error) {
	answer, err := r.store.Claim(ctx, api.Claim{Namespace: r.namespace, Key: key, Lease: lease, TTL: r.ttl})
	if err == nil {
		return answer, nil
	}
	if e, ok := errors.AsType[*api.Error](err); ok && e.Applied == api.AppliedNo {
		return answer, fmt.Errorf("claim: %w", err)
	}
	return answer, &Unanswered{Key: key, Err: err}
}

// Commit commits the key's result.
func (r *Records) Commit(ctx context.Context, g Grant) error {
	answer, err := r.store.Commit(ctx, api.Commit{Namespace: r.namespace, Key: g.key, Token: g.token, Result: r.result(g.n)})
	if err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	if err := r.expect("commit", g.n, g.key, &answer, api.OK, api.StateCommitted); err != nil {
		return err
	}
	if answer.Record.Token != g.token {
		return r.wrong("commit", g.key, "has token %d, and was granted %d", answer.Record.Token, g.token)
	}
	return nil
}

// Cycle claims a fresh key and commits it.
func (r *Records) Cycle(ctx context.Context, n uint64) error {
	grant, err := r.Claim(ctx, n)
	if err != nil {
		return err
	}
	return r.Commit(ctx, grant)
}

// Contend claims a key that other callers claim too, and commits it if the claim is granted. The
// caller must check that the key got exactly one grant, with [Records.ExpectOneGrant].
func (r *Records) Contend(ctx context.Context, n uint64) (granted bool, err error) {
	key := r.keys.Key(n)
	answer, err := r.claim(ctx, key)
	switch {
	case err != nil:
		return false, err
	case answer.Outcome == api.InProgress:
		return false, r.expect("claim", n, key, &answer, api.InProgress, api.StatePending)
	case answer.Outcome == api.Replay:
		return false, r.expect("claim", n, key, &answer, api.Replay, api.StateCommitted)
	}
	if err := r.expect("claim", n, key, &answer, api.Claimed, api.StatePending); err != nil {
		return false, err
	}
	return true, r.Commit(ctx, Grant{n, key, answer.Record.Token})
}

// Replay claims a committed key.
func (r *Records) Replay(ctx context.Context, n uint64) error {
	key := r.keys.Key(n)
	answer, err := r.claim(ctx, key)
	if err != nil {
		return err
	}
	return r.expect("claim", n, key, &answer, api.Replay, api.StateCommitted)
}

// Mark marks a fresh key.
func (r *Records) Mark(ctx context.Context, n uint64) error {
	mark := r.mark(n)
	answer, err := r.store.Mark(ctx, mark)
	if err != nil {
		return fmt.Errorf("mark: %w", err)
	}
	return r.expect("mark", n, mark.Key, &answer, api.Claimed, api.StateCommitted)
}

func (r *Records) mark(n uint64) api.Mark {
	return api.Mark{Namespace: r.namespace, Key: r.keys.Key(n), TTL: r.ttl, Result: r.result(n)}
}

// MarkBatch marks the fresh keys from first up to, but not including, limit, in one batch.
func (r *Records) MarkBatch(ctx context.Context, first, limit uint64) error {
	ops := make([]api.Op, limit-first)
	for i := range ops {
		ops[i] = r.mark(first + uint64(i))
	}
	results, err := r.store.Batch(ctx, ops...)
	if err != nil {
		return fmt.Errorf("batch of marks: %w", err)
	}
	for i := range results {
		if err := results[i].Err; err != nil {
			return fmt.Errorf("mark: %w", err)
		}
		if err := r.expect("mark", first+uint64(i), ops[i].(api.Mark).Key, &results[i].Answer, api.Claimed, api.StateCommitted); err != nil {
			return err
		}
	}
	return nil
}

// Lookup reads a key, which must be in the given state.
func (r *Records) Lookup(ctx context.Context, n uint64, state api.State) error {
	key := r.keys.Key(n)
	answer, err := r.store.Lookup(ctx, api.Lookup{Namespace: r.namespace, Key: key})
	if err != nil {
		return fmt.Errorf("lookup: %w", err)
	}
	return r.expect("lookup", n, key, &answer, api.OK, state)
}

func (r *Records) expect(op string, n uint64, key string, got *api.Answer, outcome api.Outcome, state api.State) error {
	record := &got.Record
	switch {
	case got.Outcome != outcome || record.State != state:
		return r.wrong(op, key, "is %s and %s, not %s and %s", got.Outcome, record.State, outcome, state)
	case record.Key != key || record.Namespace != r.namespace:
		return r.wrong(op, key, "has the record of %q in %q", record.Key, record.Namespace)
	case outcome == api.Claimed && record.Token == 0:
		return r.wrong(op, key, "is granted without a token")
	case state == api.StateCommitted && !r.empty && !r.keys.IsResult(n, record.Result):
		return r.wrong(op, key, "has a result that was not written")
	case (state != api.StateCommitted || r.empty) && len(record.Result) > 0:
		return r.wrong(op, key, "has a result, and is %s", state)
	}
	return nil
}

// ExpectOneGrant checks the count of grants that [Records.Contend] saw for a key.
func (r *Records) ExpectOneGrant(n uint64, grants int) error {
	if grants != 1 {
		return r.wrong("claim", r.keys.Key(n), "was granted %d times", grants)
	}
	return nil
}

func (r *Records) wrong(op, key, format string, args ...any) error {
	return fmt.Errorf("%w: the %s of %s in %s %s", ErrWrongAnswer, op, key, r.namespace, fmt.Sprintf(format, args...))
}
