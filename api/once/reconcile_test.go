package once_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
)

func finding(value int64, err error) once.Option[int64] {
	return once.Reconcile(func(context.Context, api.Record) (int64, error) { return value, err })
}

var noTrace = finding(0, once.DidNotRun(errors.New("unknown order")))

// leaveInDoubt has an effect under op, and loses its reply.
func (w *world) leaveInDoubt(op once.Op) (key string) {
	w.Helper()
	got := w.do(op, w.chargeThen(errTimeout))
	w.wantCode(got, once.InDoubt)
	return got.Key
}

func TestAReconcilerSettlesUnderATakeover(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Step: "submit", Input: 7, Note: "order 7"}
		doubted := w.wantState(w.leaveInDoubt(op), api.StateInDoubt)
		got := w.do(op, w.charge, once.Reconcile(func(ctx context.Context, record api.Record) (int64, error) {
			grant, _ := once.GrantFrom(ctx)
			if record.Note != doubted.Note || record.Token != doubted.Token || grant.Key != doubted.Key || grant.Token <= doubted.Token {
				w.Errorf("it got %+v under %+v", record, grant)
			}
			w.wantState(record.Key, api.StatePending)
			return 99, nil
		}))
		if w.wantReplay(got, 99); !got.Reconciled {
			w.Error("it is not marked as reconciled")
		}
		w.wantReplay(w.do(op, w.charge), 99)
		w.wantEffects(1)
	})
}

func TestAReconcilerCanFindAFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Key: "k", Step: "submit"}
		w.leaveInDoubt(op)
		w.wantCode(w.do(op, w.charge, finding(0, once.Final(errors.New("rejected")))), once.Failed)
		w.wantCode(w.do(op, w.charge), once.Failed)
		w.wantRun(w.do(once.Op{Key: "next", Step: "submit"}, w.charge), 2)
	})
}

func TestAReconcilerThatCannotTellLeavesTheKeyInDoubt(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Key: "k", Settle: time.Second, Retries: 3}
		w.leaveInDoubt(op)
		time.Sleep(time.Minute)
		for _, err := range []error{errTimeout, once.Transient(errTimeout)} {
			w.wantCode(w.do(op, w.charge, finding(0, err)), once.InDoubt)
		}
		ctx, cancel := context.WithCancel(w.Context())
		cancelling := w.link(func(op api.Op) bool {
			if claim, _ := op.(api.Claim); claim.Takeover != 0 {
				cancel()
			}
			return false
		})
		result, err := once.Do(ctx, cancelling, op, w.charge, noTrace)
		w.wantCode(outcome{result, err}, once.InDoubt)
		w.wantState("k", api.StateInDoubt)
		w.wantEffects(1)
	})
}

func TestNoTraceCountsOnlyAfterTheSettlingDelay(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Step: "submit", Note: "order 7"}
		key := w.leaveInDoubt(op)
		// Retries that come more often than the settling delay neither shorten it nor restart it.
		for began := time.Now(); time.Since(began) < once.DefaultSettle; time.Sleep(time.Minute) {
			w.wantCode(w.do(op, w.charge, noTrace), once.InDoubt)
			w.wantEffects(1)
		}
		if note := w.wantState(key, api.StateInDoubt).Note; !strings.HasPrefix(note, "order 7\nin doubt: the broker timed out\n") || strings.Count(note, "\n") != 2 {
			w.Errorf("the note is %q", note)
		}
		got := w.do(op, w.charge, noTrace)
		if w.wantRun(got, 2); got.Key != key {
			w.Errorf("it ran under %s, not %s, and so under another downstream key", got.Key, key)
		}
	})
}

func TestEachRunHasASettlingDelayOfItsOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Key: "k"}
		w.leaveInDoubt(op)
		time.Sleep(once.DefaultSettle)
		// The second run is cut off from the store, as a crash would cut it off.
		crashed := w.link(func(api.Op) bool { return w.effects.Load() == 2 })
		w.wantCode(<-w.start(crashed, op, w.charge, noTrace), once.Unrecorded)
		time.Sleep(once.DefaultSettle - time.Second)
		w.wantCode(w.do(op, w.charge, noTrace), once.InDoubt)
		w.wantEffects(2)
	})
}

func TestTheDelayMustBeOverBeforeTheQuestionIsAsked(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Key: "k", Settle: time.Minute}
		w.leaveInDoubt(op)
		w.wantCode(w.do(op, w.charge, once.Reconcile(func(context.Context, api.Record) (int64, error) {
			time.Sleep(2 * op.Settle)
			return 0, once.DidNotRun(errors.New("unknown order"))
		})), once.InDoubt)
	})
}

func TestTheDelayRunsFromTheEndOfWorkThatOutlivedItsLease(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Key: "k"}
		<-w.start(w.link(is[api.Renew]), op, func(context.Context) (int64, error) {
			time.Sleep(2 * once.DefaultSettle)
			return 0, errTimeout
		})
		w.wantCode(w.do(op, w.charge, noTrace), once.InDoubt)
	})
}

func TestConcurrentRetriesReconcileOnce(t *testing.T) {
	for found, code := range map[error]once.Code{nil: "", errTimeout: once.InDoubt} {
		inWorld(t, func(w *world) {
			op := once.Op{Key: "k"}
			w.leaveInDoubt(op)
			var asked atomic.Int64
			ask := once.Reconcile(func(context.Context, api.Record) (int64, error) {
				asked.Add(1)
				time.Sleep(time.Second)
				return 1, found
			})
			outcomes := make(chan outcome, 100)
			for range cap(outcomes) {
				go func() { outcomes <- w.do(op, w.charge, ask) }()
			}
			for range cap(outcomes) {
				w.wantCode(<-outcomes, code)
			}
			if n := asked.Load(); n != 1 {
				w.Errorf("downstream was asked %d times", n)
			}
			w.wantEffects(1)
		})
	}
}

func TestAnotherInputNeitherReconcilesNorReruns(t *testing.T) {
	inWorld(t, func(w *world) {
		w.leaveInDoubt(once.Op{Key: "k", Step: "pay", Input: 42})
		w.wantCode(w.do(once.Op{Key: "k", Step: "pay"}, w.charge, finding(1, nil)), once.Mismatch)
		w.wantCode(w.do(once.Op{Step: "pay", Input: 43, Rerun: true}, w.charge), once.StepHeld)
		w.wantState("k", api.StateInDoubt)
	})
}

func TestARerunHasANewTokenAndTheSameDownstreamKey(t *testing.T) {
	inWorld(t, func(w *world) {
		var grants []once.Grant
		for i, err := range []error{errTimeout, nil} {
			w.do(once.Op{Key: fmt.Sprint(i), Step: "sync", Rerun: true}, func(ctx context.Context) (int64, error) {
				grant, _ := once.GrantFrom(ctx)
				grants = append(grants, grant)
				return 7, err
			})
		}
		if len(grants) != 2 || grants[1].Token <= grants[0].Token || grants[1].DownstreamKey() != grants[0].DownstreamKey() {
			w.Errorf("the grants were %+v", grants)
		}
		w.wantReplay(w.do(once.Op{Step: "sync"}, w.charge), 7)
	})
}

func TestARerunThatDidNotRunDoesNotClearTheDoubt(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Key: "k", Rerun: true, Retries: 2}
		w.leaveInDoubt(op)
		calls := 0
		w.wantCode(w.do(op, func(context.Context) (int64, error) {
			calls++
			return 0, once.Transient(errors.New("busy"))
		}), once.InDoubt)
		if w.wantState("k", api.StateInDoubt); calls != 3 {
			w.Errorf("it was called %d times", calls)
		}
	})
}
