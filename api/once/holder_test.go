package once_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestWorkThatLastsThreeLeasesIsRenewedThroughout(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Key: "k", Lease: 3 * time.Second, Rerun: true} // so that any lapse would show as an effect
		original := w.start(w.store, op, w.slowly(3*op.Lease))
		w.wantReplay(w.do(op, w.charge), 1)
		w.wantRun(<-original, 1)
		w.wantEffects(1)
	})
}

func TestTheCommitLandsAfterTheCallerHasCancelled(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithCancel(w.Context())
		result, err := once.Do(ctx, w.store, once.Op{Key: "k"}, func(ctx context.Context) (int64, error) {
			defer cancel()
			return w.charge(ctx)
		})
		w.wantRun(outcome{result, err}, 1)
		w.wantReplay(w.do(once.Op{Key: "k"}, w.charge), 1)
	})
}

func TestOnlyDetachedWorkOutlivesItsCaller(t *testing.T) {
	inWorld(t, func(w *world) {
		for key, want := range map[string]api.State{"attached": api.StateInDoubt, "detached": api.StateCommitted} {
			ctx, cancel := context.WithTimeout(w.Context(), time.Second)
			_, _ = once.Do(ctx, w.store, once.Op{Key: key, Detach: key == "detached"}, w.slowly(time.Minute))
			cancel()
			w.wantState(key, want)
		}
	})
}

func TestAGrantThatComesAfterTheCallerHasLeftIsGivenBack(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithCancel(w.Context())
		store := testkit.Intercept(w.store, func(_ []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
			defer cancel()
			return send()
		})
		result, err := once.Do(ctx, store, once.Op{Key: "k"}, w.charge)
		w.wantCode(outcome{result, err}, once.NotRun)
		w.wantRun(w.do(once.Op{Key: "k"}, w.charge), 1)
	})
}

func TestAGrantThatComesAfterItsLeaseRunsOnlyIfItCanBeRenewed(t *testing.T) {
	inWorld(t, func(w *world) {
		late := testkit.Intercept(w.store, func(ops []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
			if is[api.Claim](ops[0]) {
				defer time.Sleep(2 * time.Second)
			}
			return send()
		})
		w.wantRun(<-w.start(late, once.Op{Key: "alone", Lease: time.Second}, w.slowly(time.Second)), 1)

		op := once.Op{Key: "contested", Lease: time.Second, Rerun: true}
		original := w.start(late, op, w.charge)
		w.wantRun(w.do(op, w.charge), 2)
		w.wantCode(<-original, once.InProgress)
		w.wantEffects(2)
	})
}

func TestTheContextEndsWithALeaseThatCannotBeRenewed(t *testing.T) {
	inWorld(t, func(w *world) {
		began := time.Now()
		got := <-w.start(w.link(is[api.Renew]), once.Op{Key: "k"}, w.slowly(time.Hour))
		if w.wantCode(got, once.InDoubt); !errors.Is(got.err, once.ErrLeaseLost) || time.Since(began) != api.DefaultLease {
			w.Errorf("after %s: %v", time.Since(began), got.err)
		}
	})
}

func TestALeaseSurvivesAShortOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		began := time.Now()
		store := w.link(func(api.Op) bool { return time.Since(began) > time.Second && time.Since(began) < 28*time.Second })
		w.wantRun(<-w.start(store, once.Op{Key: "k"}, w.slowly(time.Minute)), 1)
	})
}

func TestAFencedCommitIsReportedWithItsResult(t *testing.T) {
	inWorld(t, func(w *world) {
		var cause error
		original := w.start(w.store, once.Op{Key: "k"}, func(ctx context.Context) (int64, error) {
			<-ctx.Done()
			cause = context.Cause(ctx)
			return 42, nil
		})
		began, token := time.Now(), w.wantState("k", api.StatePending).Token
		w.must(api.Abandon{Key: "k", Token: token})
		w.must(api.Claim{Key: "k", Takeover: token})

		got := <-original
		if w.wantCode(got, once.Fenced); got.Value != 42 || !errors.Is(cause, once.ErrLeaseLost) || time.Since(began) > api.DefaultLease/3 {
			w.Errorf("after %s: the value is %d, and the context ended with %v", time.Since(began), got.Value, cause)
		}
	})
}

func TestACommitIsSentUntilTheStoreHasIt(t *testing.T) {
	inWorld(t, func(w *world) {
		var commits atomic.Int64
		losing := testkit.Intercept(w.store, func(ops []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
			if !is[api.Commit](ops[0]) || commits.Add(1) > 4 {
				return send()
			} else if commits.Load() > 2 {
				_, _ = send()
			}
			return nil, fault.Unknown("the reply was lost")
		})
		w.wantRun(<-w.start(losing, once.Op{Key: "k"}, w.charge), 1)
		w.wantReplay(w.do(once.Op{Key: "k"}, w.charge), 1)
	})
}

func TestAnOutcomeThatCannotBeRecordedIsReportedAndNotRerun(t *testing.T) {
	inWorld(t, func(w *world) {
		store, began := w.link(func(op api.Op) bool { return !is[api.Claim](op) }), time.Now()
		got := <-w.start(store, once.Op{Key: "k", Lease: 5 * time.Minute}, w.charge)
		if w.wantCode(got, once.Unrecorded); got.Value != 1 || time.Since(began) != 30*time.Second {
			w.Errorf("after %s: the value is %d", time.Since(began), got.Value)
		}
		w.wantCode(w.do(once.Op{Key: "k", Wait: 10 * time.Minute}, w.charge), once.InDoubt)

		// A failure keeps its own code, so that nobody takes its zero value for a result.
		for code, err := range map[once.Code]error{once.NotRun: once.Transient(errTimeout), once.Failed: once.Final(errTimeout)} {
			got = <-w.start(store, once.Op{Key: string(code), Retries: 3}, failing(err))
			if w.wantCode(got, code); !errors.Is(got.err, errTimeout) || !strings.Contains(got.err.Error(), "not recorded: unavailable") {
				w.Errorf("a cause is lost: %v", got.err)
			}
		}
		w.wantEffects(1)
	})
}

func TestALostGrantRunsNothingAndLeavesTheKeyFree(t *testing.T) {
	inWorld(t, func(w *world) {
		losing := testkit.Intercept(w.store, func(ops []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
			results, err := send()
			if is[api.Claim](ops[0]) {
				return nil, fault.Unknown("the reply was lost")
			}
			return results, err
		})
		w.wantCode(<-w.start(losing, once.Op{Key: "k"}, w.charge), once.Unavailable)
		w.wantRun(w.do(once.Op{Key: "k"}, w.charge), 1)
	})
}

func TestGraceLetsWorkOutliveALeaseThatCannotBeRenewed(t *testing.T) {
	inWorld(t, func(w *world) {
		store := w.link(is[api.Renew])
		w.wantRun(<-w.start(store, once.Op{Key: "within", Grace: time.Minute}, w.slowly(89*time.Second)), 1)
		w.wantCode(<-w.start(store, once.Op{Key: "beyond", Grace: time.Minute}, w.slowly(91*time.Second)), once.InDoubt)
	})
}
