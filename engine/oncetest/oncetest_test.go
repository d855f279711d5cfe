package oncetest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/engine/oncetest"
	"github.com/onceward/onceward/internal/testing/conformance"
)

// onBothClocks runs test in real time, and in a bubble.
func onBothClocks(t *testing.T, test func(*testing.T, *oncetest.Store)) {
	t.Run("real", func(t *testing.T) { test(t, oncetest.Open(t)) })
	t.Run("synctest", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, oncetest.Open(t)) }) })
}

func want(t *testing.T, store *oncetest.Store, op api.Op, outcome api.Outcome, state api.State) api.Answer {
	t.Helper()
	answer, err := store.Do(t.Context(), op)
	if err != nil || answer.Outcome != outcome || answer.Record.State != state {
		t.Fatalf("%+v: got %s, %s, %v; want %s, %s", op, answer.Outcome, answer.Record.State, err, outcome, state)
	}
	return answer
}

func wantUnavailable(t *testing.T, store *oncetest.Store, op api.Op, applied api.Applied) {
	t.Helper()
	_, err := store.Do(t.Context(), op)
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != api.Unavailable || e.Applied != applied {
		t.Fatalf("%+v: got %v, want unavailable with applied: %s", op, err, applied)
	}
}

// The suite spends ten seconds waiting on a real clock, and package engine already runs it on one.
func TestConformance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := oncetest.Open(t)
		conformance.Run(t, conformance.Target{
			Store: func() *api.Store { return store.Store }, Advance: store.Advance, Flat: true,
			Restart: func() {}, // A store in memory is never restarted.
		})
	})
}

func TestStoresShareNeitherRecordsNorTime(t *testing.T) {
	a, b := oncetest.Open(t), oncetest.Open(t)
	want(t, a, api.Claim{Key: "k"}, api.Claimed, api.StatePending)
	want(t, b, api.Claim{Key: "k"}, api.Claimed, api.StatePending)
	a.Advance(time.Hour)
	want(t, b, api.Lookup{Key: "k"}, api.OK, api.StatePending)
}

func TestAdvancingByExactlyALeaseEndsIt(t *testing.T) {
	onBothClocks(t, func(t *testing.T, store *oncetest.Store) {
		for _, lease := range []time.Duration{time.Millisecond, time.Second, api.MaxLease} {
			want(t, store, api.Claim{Key: lease.String(), Lease: lease}, api.Claimed, api.StatePending)
			store.Advance(lease)
			want(t, store, api.Lookup{Key: lease.String()}, api.OK, api.StateInDoubt)
		}
		if status, err := store.Admin().Status(t.Context()); err != nil || status.Problem != "" {
			t.Fatalf("the status has the problem %q: %v", status.Problem, err)
		}
	})
}

func TestAdvanceIsAPauseToARunningFunction(t *testing.T) {
	onBothClocks(t, func(t *testing.T, store *oncetest.Store) {
		for key, code := range map[string]once.Code{"left alone": "", "taken over": once.Fenced} {
			_, err := once.Do(t.Context(), store.Store, once.Op{Key: key}, func(context.Context) (int, error) {
				store.Advance(api.DefaultLease)
				doubted := want(t, store, api.Lookup{Key: key}, api.OK, api.StateInDoubt).Record
				if code == once.Fenced {
					want(t, store, api.Claim{Key: key, Takeover: doubted.Token}, api.Claimed, api.StatePending)
				}
				return 1, nil
			})
			if once.CodeOf(err) != code {
				t.Errorf("%s: got %v, want %q", key, err, code)
			}
		}
	})
}

func TestSleepingInABubbleMovesTheClockAndRenewsTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := oncetest.Open(t)
		want(t, store, api.Claim{Key: "silent"}, api.Claimed, api.StatePending)
		_, err := once.Do(t.Context(), store.Store, once.Op{Key: "healthy"}, func(ctx context.Context) (int, error) {
			time.Sleep(2 * api.DefaultLease)
			want(t, store, api.Lookup{Key: "healthy"}, api.OK, api.StatePending)
			want(t, store, api.Lookup{Key: "silent"}, api.OK, api.StateInDoubt)
			return 1, ctx.Err()
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestAWaitingLookupNoticesAnAdvance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, began := oncetest.Open(t), time.Now()
		want(t, store, api.Claim{Key: "k", Lease: time.Hour}, api.Claimed, api.StatePending)
		time.AfterFunc(time.Millisecond, func() { store.Advance(time.Hour) })
		want(t, store, api.Lookup{Key: "k", Wait: time.Minute}, api.OK, api.StateInDoubt)
		if took := time.Since(began); took > time.Second {
			t.Fatalf("it took %s", took)
		}
	})
}

func TestALostClaimIsWithdrawnBeforeAnythingElseHappens(t *testing.T) {
	onBothClocks(t, func(t *testing.T, store *oncetest.Store) {
		for i := range 60 {
			key := fmt.Sprint(i)
			store.LoseNextReply(api.Claim{})
			wantUnavailable(t, store, api.Claim{Key: key}, api.AppliedUnknown)
			switch i % 3 {
			case 0:
				store.Disconnect()()
			case 1:
				if page, err := store.List(t.Context(), api.List{State: api.StatePending}); err != nil || len(page.Records) > 0 {
					t.Fatalf("got %+v, %v; want no pending record", page.Records, err)
				}
			}
			if r := want(t, store, api.Lookup{Key: key}, api.OK, api.StateReleased).Record; r.Attempts != 1 {
				t.Fatalf("the claim was not applied: %+v", r)
			}
		}
	})
}

func TestALostClaimWithItsOwnAttemptIsLeftToItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, began := oncetest.Open(t), time.Now()
		resent, forgotten := api.Claim{Key: "a", Attempt: "resent"}, api.Claim{Key: "b", Attempt: "forgotten"}
		store.LoseNextReply(api.Claim{})
		store.LoseNextReply(api.Claim{})
		wantUnavailable(t, store, resent, api.AppliedUnknown)
		wantUnavailable(t, store, resent, api.AppliedUnknown)
		want(t, store, resent, api.Claimed, api.StatePending)
		want(t, store, api.Claim{Key: "a"}, api.InProgress, api.StatePending)
		if took := time.Since(began); took > 0 {
			t.Fatalf("the resends were held up for %s", took)
		}
		store.LoseNextReply(api.Claim{})
		wantUnavailable(t, store, forgotten, api.AppliedUnknown)
		want(t, store, api.Lookup{Key: "b"}, api.OK, api.StatePending)
	})
}

func TestOnlyTheChosenKindOfReplyIsLost(t *testing.T) {
	onBothClocks(t, func(t *testing.T, store *oncetest.Store) {
		for _, kind := range []api.Op{api.Release{}, api.Lookup{}, api.Claim{}} {
			store.LoseNextReply(kind)
		}
		store.PutInDoubt(once.Op{Key: "other"})
		wantUnavailable(t, store, api.Claim{Key: "k"}, api.AppliedUnknown) // Its withdrawal does not count as the release.
		token := want(t, store, api.Claim{Key: "k"}, api.Claimed, api.StatePending).Record.Token
		wantUnavailable(t, store, api.Release{Key: "k", Token: token}, api.AppliedUnknown)
		wantUnavailable(t, store, api.Lookup{Key: "k"}, api.AppliedNo)
		want(t, store, api.Lookup{Key: "k"}, api.OK, api.StateReleased)
	})
}

func TestADisconnectedStoreAppliesNothing(t *testing.T) {
	store := oncetest.Open(t)
	reconnect := store.Disconnect()
	wantUnavailable(t, store, api.Mark{Key: "k"}, api.AppliedNo)
	reconnect()
	want(t, store, api.Lookup{Key: "k"}, api.OK, api.StateAbsent)
}

func TestPutInDoubtKeepsAllThatTheOpSays(t *testing.T) {
	onBothClocks(t, func(t *testing.T, store *oncetest.Store) {
		op := once.Op{Namespace: "n", Step: "s", Input: 7, Note: "order 7"}
		grant := store.PutInDoubt(op)
		r := want(t, store, api.Lookup{Namespace: "n", Step: "s"}, api.OK, api.StateInDoubt).Record
		fingerprint, _ := once.Fingerprint(7)
		if r.Key != grant.Key || r.Token != grant.Token || r.Fingerprint != fingerprint || !strings.HasPrefix(r.Note, op.Note) {
			t.Fatalf("got the record %+v and the grant %+v", r, grant)
		}
	})
}

// spy is a test that keeps its failure to itself.
type spy struct {
	testing.TB
	failure string
}

func (s *spy) Errorf(format string, args ...any) { s.failure += fmt.Sprintf(format, args...) }
func (s *spy) Fatalf(format string, args ...any) { s.Errorf(format, args...); runtime.Goexit() }

func TestMisuseFailsTheTest(t *testing.T) {
	for message, misuse := range map[string]func(*oncetest.Store){
		"cannot go back":     func(s *oncetest.Store) { s.Advance(-time.Second) },
		"past the year":      func(s *oncetest.Store) { s.Advance(1<<63 - 1) },
		"LoseNextReply(<nil": func(s *oncetest.Store) { s.LoseNextReply(nil) },
		"an empty operation": func(s *oncetest.Store) { s.LoseNextReply(api.Claim{Key: "k"}) },
		"lost nothing":       func(s *oncetest.Store) { s.LoseNextReply(api.Commit{}) },
		"key: required":      func(s *oncetest.Store) { s.PutInDoubt(once.Op{}) },
		"already run": func(s *oncetest.Store) {
			_, _ = once.Do(t.Context(), s.Store, once.Op{Key: "k"}, func(context.Context) (int, error) { return 1, nil })
			s.PutInDoubt(once.Op{Key: "k"})
		},
	} {
		test := new(spy)
		t.Run(message, func(t *testing.T) {
			test.TB = t
			done := make(chan struct{})
			go func() {
				defer close(done)
				misuse(oncetest.Open(test))
			}()
			<-done
		})
		if !strings.Contains(test.failure, message) {
			t.Errorf("got the failure %q, want one with %q", test.failure, message)
		}
	}
}

// BenchmarkOpen measures all that a test pays for a store: opening it, a first write, and closing it.
func BenchmarkOpen(b *testing.B) {
	var opening time.Duration
	for b.Loop() {
		began := time.Now()
		store := oncetest.Open(b)
		opening += time.Since(began)
		_, err := store.Mark(b.Context(), api.Mark{Key: "k"})
		if err := errors.Join(err, store.Close()); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(opening.Seconds()*1000/float64(b.N), "ms/open")
}

func TestAdvanceEndsAWorkersSettlingDelay(t *testing.T) {
	onBothClocks(t, func(t *testing.T, store *oncetest.Store) {
		worker, err := once.NewWorker(store.Store, once.WorkerOptions{Namespace: api.DefaultNamespace, Logger: slog.New(slog.DiscardHandler)},
			func(context.Context, api.Record) (int, error) { return 0, once.DidNotRun(errors.New("no trace")) })
		if err != nil {
			t.Fatal(err)
		}
		store.PutInDoubt(once.Op{Key: "k"})
		store.Advance(once.DefaultSettle)
		worker.Key(t.Context(), "k")
		want(t, store, api.Lookup{Key: "k"}, api.OK, api.StateReleased)
	})
}
