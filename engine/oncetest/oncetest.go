// Package oncetest is a store for your own tests. It is the real engine with its files in memory, so
// it decides every call as production would, and it can also fail on demand:
//
//	store := oncetest.Open(t)
//	store.PutInDoubt(op)                // as if a process had died while it ran op
//	store.Advance(time.Hour)            // leases end, and records expire
//	store.LoseNextReply(api.Commit{})   // the commit is applied, and its caller is not told
//	paid, err := pay(ctx, store.Store)  // your code takes the *api.Store
//
// It works inside and outside a testing/synctest bubble. To use it inside one, open it there.
package oncetest

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/engine/internal/embedded"
	"github.com/onceward/onceward/internal/base/grantkey"
	"github.com/onceward/onceward/internal/env"
)

// Store is an [api.Store] with controls for a test. It is safe for concurrent use. A control that is
// misused fails the test with Fatal, so call those from the test's goroutine if you can.
type Store struct {
	*api.Store

	tb   testing.TB
	link *link
}

// Open returns a new, empty store, which is closed when the test ends.
func Open(tb testing.TB) *Store {
	tb.Helper()
	files, clocks, computer := vfs.NewMem(), new(clocks), env.System()
	computer.FS, computer.Lock, computer.Clocks = files, files.Lock, clocks
	backend, err := embedded.Open("/oncetest", embedded.Options{Env: computer})
	if err != nil {
		tb.Fatalf("oncetest: open the store: %v", err)
	}
	s := &Store{tb: tb, link: &link{Backend: backend, clocks: clocks}}
	s.Store = api.NewStore(s.link, api.StoreOptions{})
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Errorf("oncetest: close the store: %v", err)
		}
		for _, kind := range s.link.stillToLose() {
			tb.Errorf("oncetest: LoseNextReply(%v{}) lost nothing, because no such operation followed", kind)
		}
	})
	return s
}

// Advance moves the store's clock forward by d, on top of the time that passes anyway. Leases end,
// records expire and settling delays pass. A lookup that is waiting notices within a second.
//
// Your own clock and timers do not move. A function that is running under [once.Do] therefore
// misses its renewals, as if its process had been paused for d. Its key is in doubt once the lease
// has passed, and it can still commit unless the key is taken over. To let time pass for both
// sides, call [time.Sleep] under testing/synctest.
func (s *Store) Advance(d time.Duration) {
	s.tb.Helper()
	s.link.awaitWithdrawals(context.Background())
	if d < 0 || s.link.Clock.Read().Now.Add(d).Check() != nil {
		s.tb.Fatalf("oncetest: Advance(%s): the clock cannot go back, or past the year 2245", d)
	}
	s.link.advance(d)
	// A lookup is dated a little in the past unless the time has been logged. After Close, nobody will look.
	_ = s.link.Tick(context.Background())
}

// PutInDoubt leaves op's key as a process would that died while it ran op. It returns the grant of
// that run, whose downstream key you can give to a fake service if the effect is to have happened.
// The settling delay starts now.
//
// Give the Op that your code uses, since another input or step would be a mismatch. The test fails
// if op cannot run, for example because its key is already committed.
func (s *Store) PutInDoubt(op once.Op) once.Grant {
	s.tb.Helper()
	s.link.awaitWithdrawals(context.Background())
	direct := api.NewStore(borrowed{s.link.Backend}, api.StoreOptions{}) // It meets none of the test's faults.
	defer direct.Close()

	var grant once.Grant
	op.Wait = -1
	_, err := once.Do(context.Background(), direct, op, func(ctx context.Context) (any, error) {
		grant, _ = once.GrantFrom(ctx)
		return nil, errors.New("put there by the test")
	})
	if grant.Token == 0 {
		if err == nil {
			err = errors.New("it has already run")
		}
		s.tb.Fatalf("oncetest: PutInDoubt: %v", err)
	}
	return grant
}

// borrowed is a backend that its store does not close.
type borrowed struct{ api.Backend }

func (borrowed) Close() error { return nil }

// LoseNextReply loses the reply to the next call that has an operation of this kind, which is an
// empty value such as api.Claim{}. The store applies the call, and the caller gets
// [api.Unavailable], with [api.AppliedUnknown] if the call writes. Call it several times to lose
// several replies. The test fails if it ends with a reply still to be lost.
//
// This is the error that a client gives once its own resends have all gone unanswered. What follows
// is as in production: the Store withdraws a claim, and [once.Do] sends a commit again. The
// withdrawal arrives before any later call does, so that the test has one outcome.
func (s *Store) LoseNextReply(kind api.Op) {
	s.tb.Helper()
	if v := reflect.ValueOf(kind); v.Kind() != reflect.Struct || !v.IsZero() {
		s.tb.Fatalf("oncetest: LoseNextReply(%#v): give an empty operation, such as api.Commit{}", kind)
	}
	s.link.loseNext(reflect.TypeOf(kind))
}

// Disconnect makes each new operation fail at once with [api.Unavailable] and [api.AppliedNo], until
// reconnect is called. Listings, histories and the operator's calls still work, so that the test
// can look at the store.
//
// [once.Do] keeps trying to record an outcome for up to 30 seconds of your clock. If the outage
// begins while a function runs, use testing/synctest, where that takes no time.
func (s *Store) Disconnect() (reconnect func()) {
	s.link.awaitWithdrawals(context.Background())
	s.link.down.Store(true)
	return func() { s.link.down.Store(false) }
}

// WithGrant returns a copy of ctx in which [once.GrantFrom] finds grant. It is for testing a function
// or a handler by itself, with no store. An empty namespace becomes [api.DefaultNamespace], as it
// does in a claim, so the downstream key is the one that production would use.
func WithGrant(ctx context.Context, grant once.Grant) context.Context {
	if grant.Namespace == "" {
		grant.Namespace = api.DefaultNamespace
	}
	return context.WithValue(ctx, grantkey.Key{}, grant)
}
