package once_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
)

func TestARetryIsAReplayAndAnotherInputIsRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		w.wantRun(w.do(once.Op{Key: "k", Input: []byte(`{"a":1,"b":2}`)}, w.charge), 1)
		w.wantReplay(w.do(once.Op{Key: "k", Input: map[string]float64{"b": 2, "a": 1}}, w.charge), 1)
		w.wantCode(w.do(once.Op{Key: "k", Input: map[string]float64{"b": 2, "a": 3}}, w.charge), once.Mismatch)
		w.wantCode(w.do(once.Op{Key: "k"}, w.charge), once.Mismatch)
		w.wantEffects(1)
		w.wantRun(w.do(once.Op{Namespace: "other", Key: "k"}, w.charge), 2)
	})
}

func TestAHundredDuplicatesMakeOneEffect(t *testing.T) {
	for name, op := range map[string]func(int) once.Op{
		"under one key":    func(int) once.Op { return once.Op{Key: "k"} },
		"under no key":     func(int) once.Op { return once.Op{Step: "pay"} },
		"under fresh keys": func(i int) once.Op { return once.Op{Key: fmt.Sprint(i), Step: "pay"} },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				outcomes := make(chan outcome)
				for i := range 100 {
					go func() { outcomes <- w.do(op(i), w.slowly(time.Second)) }()
				}
				runs, keys := 0, map[string]bool{}
				for range 100 {
					got := <-outcomes
					if got.err != nil || got.Value != 1 {
						w.Errorf("got %+v, %v", got.Result, got.err)
					}
					if keys[got.Key] = true; !got.Replayed {
						runs++
					}
				}
				if w.wantEffects(1); runs != 1 || len(keys) != 1 {
					w.Errorf("%d callers were told of a first run, under %d keys", runs, len(keys))
				}
			})
		})
	}
}

func TestADuplicateWaitsNoLongerThanItIsTold(t *testing.T) {
	inWorld(t, func(w *world) {
		original := w.start(w.store, once.Op{Key: "k"}, w.slowly(5*time.Minute))
		for wait, want := range map[time.Duration]time.Duration{-1: 0, 0: once.DefaultWait, 150 * time.Second: 150 * time.Second} {
			began := time.Now()
			if w.wantCode(w.do(once.Op{Key: "k", Wait: wait}, w.charge), once.InProgress); time.Since(began) != want {
				w.Errorf("with Wait %s it waited %s", wait, time.Since(began))
			}
		}
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		if _, err := once.Do(ctx, w.store, once.Op{Key: "k"}, w.charge); once.CodeOf(err) != once.InProgress || !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("at its deadline: %v", err)
		}
		w.wantRun(<-original, 1)
	})
}

func TestAWaitingDuplicateRunsIfTheOriginalDidNot(t *testing.T) {
	inWorld(t, func(w *world) {
		original := w.start(w.store, once.Op{Key: "k"}, func(context.Context) (int64, error) {
			time.Sleep(time.Second)
			return 0, once.DidNotRun(errors.New("closed"))
		})
		w.wantRun(w.do(once.Op{Key: "k"}, w.charge), 1)
		w.wantCode(<-original, once.NotRun)
	})
}

func TestAStepCatchesAFreshKey(t *testing.T) {
	inWorld(t, func(w *world) {
		fresh := once.Op{Key: "fresh", Step: "pay", Input: 42, Wait: -1}
		original := w.start(w.store, once.Op{Step: "pay", Input: 42}, w.slowly(time.Second))
		refused := w.do(fresh, w.charge)
		w.wantCode(refused, once.StepHeld)
		w.wantCode(w.do(once.Op{Step: "pay", Input: 42, Wait: -1}, w.charge), once.InProgress)

		first := <-original
		if !strings.HasPrefix(first.Key, api.MintedPrefix) || refused.Key != first.Key || !strings.Contains(refused.err.Error(), first.Key) {
			w.Errorf("the key is %q, and the refusal names %q: %v", first.Key, refused.Key, refused.err)
		}
		w.wantReplay(w.do(fresh, w.charge), 1)
		w.wantCode(w.do(once.Op{Key: "fresher", Step: "pay", Input: 43}, w.charge), once.StepHeld)
		w.wantEffects(1)
	})
}

func TestOnlyAClearVerdictReleasesTheKey(t *testing.T) {
	cause := errors.New("no")
	inWorld(t, func(w *world) {
		nested := w.do(once.Op{Key: "inner"}, failing(once.DidNotRun(cause))).err
		for name, c := range map[string]struct {
			err   error
			code  once.Code
			state api.State
		}{
			"did not run":       {once.DidNotRun(cause), once.NotRun, api.StateReleased},
			"wrapped":           {fmt.Errorf("pay: %w", once.Transient(cause)), once.NotRun, api.StateReleased},
			"joined, agreeing":  {errors.Join(once.DidNotRun(cause), once.Transient(cause)), once.NotRun, api.StateReleased},
			"nested and marked": {once.DidNotRun(nested), once.NotRun, api.StateReleased},
			"final":             {once.Final(cause), once.Failed, api.StateCommitted},
			"unmarked":          {cause, once.InDoubt, api.StateInDoubt},
			"joined with doubt": {errors.Join(once.DidNotRun(cause), errTimeout), once.InDoubt, api.StateInDoubt},
			"nested":            {nested, once.InDoubt, api.StateInDoubt},
			"a marked nil":      {once.DidNotRun(nil), once.InDoubt, api.StateInDoubt},
		} {
			got := w.do(once.Op{Key: name}, failing(c.err))
			if w.wantCode(got, c.code); !errors.Is(got.err, c.err) {
				w.Errorf("%s: the cause is lost: %v", name, got.err)
			}
			w.wantState(name, c.state)
		}
	})
}

func TestAFinalErrorIsReplayedAndFreesTheStep(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Key: "visa", Step: "pay"}
		w.wantCode(w.do(op, w.chargeThen(once.Final(errors.New("declined")))), once.Failed)
		again := w.do(op, w.charge)
		if w.wantCode(again, once.Failed); !again.Replayed || again.Value != 1 || errors.Unwrap(again.err).Error() != "declined" {
			w.Errorf("got %+v, %v", again.Result, again.err)
		}
		w.wantRun(w.do(once.Op{Key: "amex", Step: "pay"}, w.charge), 2)
	})
}

func TestOnlyTransientErrorsAreRetried(t *testing.T) {
	busy := errors.New("busy")
	inWorld(t, func(w *world) {
		for name, c := range map[string]struct {
			err   error
			calls int
		}{
			"transient": {once.Transient(busy), 4}, "did not run": {once.DidNotRun(busy), 1},
			"final": {once.Final(busy), 1}, "unmarked": {busy, 1},
		} {
			calls, began := 0, time.Now()
			w.do(once.Op{Key: name, Retries: 3, Backoff: time.Second}, func(context.Context) (int64, error) { calls++; return 0, c.err })
			if took := time.Since(began); calls != c.calls || calls > 1 && (took < 3500*time.Millisecond || took > 7*time.Second) {
				w.Errorf("%s: %d calls in %s", name, calls, took)
			}
		}
		calls, keys := 0, map[string]bool{}
		w.wantRun(w.do(once.Op{Step: "pay", Retries: 5}, func(ctx context.Context) (int64, error) {
			grant, _ := once.GrantFrom(ctx)
			if keys[grant.DownstreamKey()] = true; len(keys) > 1 {
				w.Error("a retry has another downstream key")
			}
			if calls++; calls < 3 {
				return 0, once.Transient(busy)
			}
			return w.charge(ctx)
		}), 1)
	})
}

func TestWhatMayHaveRunIsInDoubtWithItsReason(t *testing.T) {
	inWorld(t, func(w *world) {
		for reason, fn := range map[string]work{
			"the broker timed out":      failing(errTimeout),
			"context deadline exceeded": w.slowly(time.Hour),
			"panic: boom":               func(context.Context) (int64, error) { panic("boom") },
			"its goroutine exited":      func(context.Context) (int64, error) { runtime.Goexit(); return 0, nil },
			"two lines\uFFFD":           failing(errors.New("two\nlines\xff")),
		} {
			op := once.Op{Key: reason, Note: "order 7", Timeout: time.Second}
			panicked := make(chan any)
			go func() {
				defer func() { panicked <- recover() }()
				w.do(op, fn)
			}()
			if p := <-panicked; (p == "boom") != (reason == "panic: boom") {
				w.Errorf("%s: the caller's panic is %v", reason, p)
			}
			if note := w.wantState(reason, api.StateInDoubt).Note; note != "order 7\nin doubt: "+reason {
				w.Errorf("the note is %q", note)
			}
			w.wantCode(w.do(op, w.charge), once.InDoubt)
		}
		w.wantEffects(0)
	})
}

func TestALongReasonIsCutToFitTheNote(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do(once.Op{Key: "k", Note: strings.Repeat("é", api.MaxNoteBytes/2)}, failing(errors.New(strings.Repeat("ü", 1<<20))))
		if note := w.wantState("k", api.StateInDoubt).Note; !strings.Contains(note, "é…\nin doubt: üü") {
			w.Errorf("the note is %q", note)
		}
	})
}

func TestTheFunctionCanReadItsGrant(t *testing.T) {
	inWorld(t, func(w *world) {
		var grant once.Grant
		w.do(once.Op{Key: "pay-7"}, func(ctx context.Context) (int64, error) {
			grant, _ = once.GrantFrom(ctx)
			return 0, nil
		})
		// printf 'default\0pay-7' | sha256sum | cut -c-32
		if grant.Token != w.wantState("pay-7", api.StateCommitted).Token || grant.DownstreamKey() != "7f13eb150c148584c3420ec51e2259d9" {
			w.Errorf("got %+v, with the downstream key %s", grant, grant.DownstreamKey())
		}
		if _, ok := once.GrantFrom(w.Context()); ok {
			w.Error("there is a grant outside Do")
		}
	})
}

func TestRefusedCallsRunNothing(t *testing.T) {
	type hidden struct{ cents int }
	inWorld(t, func(w *world) {
		for mention, op := range map[string]once.Op{
			"key: required":  {},
			"over the limit": {Key: strings.Repeat("k", api.MaxKeyBytes+1)},
			"lease":          {Key: "k", Lease: -1},
			"not both":       {Key: "k", Input: 1, Fingerprint: "f"},
			"negative":       {Key: "k", Retries: -1},
			"Settle: 300ns":  {Key: "k", Settle: 300},
			"no exported":    {Key: "k", Input: hidden{4200}},
			"UTF-8":          {Key: "k", Input: "\xff"},
		} {
			got := w.do(op, w.charge)
			if w.wantCode(got, once.Invalid); !strings.Contains(got.err.Error(), mention) {
				w.Errorf("%v does not say %q", got.err, mention)
			}
		}
		w.wantCode(w.do(once.Op{Key: "k", Rerun: true}, w.charge, finding(0, nil)), once.Invalid)
		w.wantCode(outcome{err: errTimeout}, once.Other)
		w.must(api.Seal{Key: "sealed"})
		w.wantCode(w.do(once.Op{Key: "sealed"}, w.charge), once.Sealed)
		w.wantCode(w.do(once.Op{Key: api.MintedPrefix + "1"}, w.charge), once.Expired)
		w.wantCode(<-w.start(w.link(func(api.Op) bool { return true }), once.Op{Key: "k"}, w.charge), once.Unavailable)
		w.wantEffects(0)
	})
}
