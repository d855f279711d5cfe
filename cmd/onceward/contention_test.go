package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

const (
	raceCallers = 64
	raceKeys    = 1000
	raceSends   = 4 // of each key
)

// race has callers contend for keys, and keeps what each was told.
type race struct {
	t     *testing.T
	store *api.Store
	sends []int        // the keys, in the order in which they are sent
	next  atomic.Int64 // an index into sends

	mu     sync.Mutex
	gate   int64 // the index of the first send that callers must wait for
	opened sync.Cond
	grants map[int][]api.Token
}

func newRace(t *testing.T, store *api.Store) *race {
	r := &race{t: t, store: store, grants: map[int][]api.Token{}}
	r.opened.L = &r.mu
	for i := range raceKeys * raceSends {
		r.sends = append(r.sends, i/raceSends)
	}
	// Shuffling within windows makes some copies of a key collide, and others
	// arrive after its commit.
	random := rand.New(rand.NewPCG(1, 2))
	for window := range slices.Chunk(r.sends, 8*raceCallers) {
		random.Shuffle(len(window), func(i, j int) { window[i], window[j] = window[j], window[i] })
	}
	return r
}

func claimOf(key int) api.Claim {
	return api.Claim{Key: fmt.Sprint("key-", key), Step: fmt.Sprint("step-", key), Lease: time.Hour}
}

// resultOf is binary, and differs for each grant.
func resultOf(key int, token api.Token) []byte {
	return fmt.Appendf(nil, "\x00\xff %d by %d\n", key, token)
}

// admit lets the callers go on until they have made that fraction of the sends.
func (r *race) admit(share float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gate = int64(share * float64(len(r.sends)))
	r.opened.Broadcast()
}

func (r *race) call() {
	for i := r.next.Add(1) - 1; i < int64(len(r.sends)); i = r.next.Add(1) - 1 {
		r.mu.Lock()
		for i >= r.gate {
			r.opened.Wait()
		}
		r.mu.Unlock()
		r.send(r.sends[i])
	}
}

func (r *race) send(key int) {
	answer, err := r.store.Claim(r.t.Context(), claimOf(key))
	result := resultOf(key, answer.Record.Token)
	switch {
	case err == nil && answer.Outcome == api.InProgress:
	case err == nil && answer.Outcome == api.Replay && bytes.Equal(answer.Record.Result, result):
	case err == nil && answer.Outcome == api.Claimed:
		r.mu.Lock()
		r.grants[key] = append(r.grants[key], answer.Record.Token)
		r.mu.Unlock()
		commit := api.Commit{Key: answer.Record.Key, Token: answer.Record.Token, Result: result}
		if answer, err = r.store.Commit(r.t.Context(), commit); err != nil || answer.Outcome != api.OK {
			r.t.Errorf("commit of key %d: %+v, %v", key, answer, err)
		}
	default:
		r.t.Errorf("claim of key %d: %+v, %v", key, answer, err)
	}
}

// run makes every send. Three times, with calls in flight, it calls disrupt.
func (r *race) run(disrupt func()) {
	var callers sync.WaitGroup
	defer callers.Wait()
	defer r.admit(1)
	for range raceCallers {
		callers.Go(r.call)
	}
	for _, share := range []float64{0.1, 0.4, 0.7} {
		r.admit(share + 0.25)
		testkit.Eventually(r.t, "the callers are under way", func() bool { return float64(r.next.Load()) >= share*float64(len(r.sends)) })
		disrupt()
	}
}

// check verifies that each key was granted once, and that its result was replayed byte for byte.
func (r *race) check() {
	var claims []api.Op
	for key := range raceKeys {
		claims = append(claims, claimOf(key))
	}
	var results []api.Result
	for batch := range slices.Chunk(claims, api.MaxBatchOps) {
		answers, err := r.store.Batch(r.t.Context(), batch...)
		if err != nil {
			r.t.Fatal(err)
		}
		results = append(results, answers...)
	}
	for key, got := range results {
		grants := r.grants[key]
		if len(grants) != 1 || got.Outcome != api.Replay || got.Record.Attempts != 1 || !bytes.Equal(got.Record.Result, resultOf(key, grants[0])) {
			r.t.Errorf("key %d was granted with %v, and is now %+v", key, grants, got)
		}
	}
}
