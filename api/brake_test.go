package api

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/base/relay"
)

// fullBackend refuses every claim of the key "k", and grants all else.
type fullBackend struct{ Backend }

func (fullBackend) Close() error { return nil }

func (fullBackend) Execute(_ context.Context, ops []Op) ([]Result, error) {
	results := make([]Result, len(ops))
	for i, op := range ops {
		if claim, ok := op.(Claim); ok && claim.Key == "k" {
			results[i].Err = refuse(OverLimit, "rate")
		} else {
			results[i].Outcome = Claimed
		}
	}
	return results, nil
}

func TestOnlyAFloodOfRefusalsIsHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, claim := NewStore(fullBackend{}, StoreOptions{}), Claim{Namespace: "flood", Key: "k"}
		defer store.Close()
		took := func(ctx context.Context, times int, ops ...Op) time.Duration {
			began := time.Now()
			for range times {
				if results, err := store.Batch(ctx, ops...); err != nil || results[0].Err.Code != OverLimit {
					t.Fatalf("got %v, %v", results, err)
				}
			}
			return time.Since(began)
		}
		want := func(what string, got, least, most time.Duration) {
			t.Helper()
			if got < least || got > most {
				t.Errorf("%s took %s, want %s to %s", what, got, least, most)
			}
		}
		ctx, batch := t.Context(), make([]Op, MaxBatchOps)
		for i := range batch {
			batch[i] = claim
		}
		want("the first hundred refusals", took(ctx, 100, claim), 0, 0)
		want("the next two hundred", took(ctx, 200, claim), 1950*time.Millisecond, 2*time.Second)
		batch[1], batch[2] = Mark{Namespace: "flood", Key: "replayed"}, Lookup{Namespace: "flood", Key: "k"}
		want("ten batches", took(ctx, 10, batch...), 2*time.Second, 10*time.Second)

		want("a batch with a commit", took(ctx, 10, claim, Commit{Namespace: "flood", Key: "k", Token: 1}), 0, 0)
		want("a batch with a grant", took(ctx, 10, claim, Claim{Namespace: "flood", Key: "granted"}), 0, 0)
		merged := relay.WithRelayed(ctx, store)
		relay.SetMerged(merged)
		want("merged calls", took(merged, 10, batch...), 0, 0)
		hurried, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		want("a call with little time", took(hurried, 1, claim), time.Millisecond, 5*time.Millisecond)
		// One namespace may share the flood's slot, but hardly all three.
		want("another namespace's refusal", min(took(ctx, 1, Claim{Namespace: "a", Key: "k"}), took(ctx, 1, Claim{Namespace: "b", Key: "k"}),
			took(ctx, 1, Claim{Namespace: "c", Key: "k"})), 0, 0)

		time.Sleep(refusalBurst + longestBrake)
		want("a hundred refusals after a rest", took(ctx, 100, claim), 0, 0)
	})
}
