package once_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
)

func TestAKeyThatWasAnsweredWithAnothersFailureKeepsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		k1 := w.start(w.store, once.Op{Key: "k1", Step: "pay"}, func(context.Context) (int64, error) {
			time.Sleep(time.Second)
			return 0, once.Final(errors.New("declined"))
		})
		for range 2 {
			got := w.do(once.Op{Key: "k2", Step: "pay"}, w.charge)
			if w.wantCode(got, once.Failed); got.Key != "k1" {
				w.Errorf("the work is said to be under %q", got.Key)
			}
		}
		w.wantCode(<-k1, once.Failed)
		w.wantEffects(0)
		w.wantRun(w.do(once.Op{Key: "k3", Step: "pay"}, w.charge), 1)
		w.wantCode(w.do(once.Op{Key: "k2", Step: "pay"}, w.charge), once.Failed)
	})
}

func TestAKeyThatWasAnsweredFromItsStepHasItsOwnTTL(t *testing.T) {
	inWorld(t, func(w *world) {
		k2 := once.Op{Key: "k2", Step: "pay", Input: 42, TTL: time.Hour}
		w.wantRun(w.do(once.Op{Key: "k1", Step: "pay", Input: 42, TTL: time.Minute}, w.charge), 1)
		w.wantReplay(w.do(k2, w.charge), 1)
		time.Sleep(59 * time.Minute)
		w.wantReplay(w.do(k2, w.charge), 1)
		w.wantCode(w.do(once.Op{Key: "k2", Step: "pay", Input: 43}, w.charge), once.Mismatch)
		w.wantCode(w.do(once.Op{Key: "k2", Step: "refund", Input: 42}, w.charge), once.Mismatch)
		w.wantCode(w.do(once.Op{Key: "k2", Input: 42}, w.charge), once.Mismatch)
		w.wantEffects(1)
	})
}

func TestAKeyThatReconciledAnotherKeepsTheResult(t *testing.T) {
	inWorld(t, func(w *world) {
		w.wantCode(w.do(once.Op{Key: "k1", Step: "pay"}, failing(errTimeout)), once.InDoubt)
		k2 := once.Op{Key: "k2", Step: "pay"}
		w.wantCode(w.do(k2, w.charge, finding(0, once.Final(errors.New("declined")))), once.Failed)
		w.wantCode(w.do(k2, w.charge), once.Failed)
		w.wantEffects(0)
	})
}

func TestAnothersResultIsNotGivenUntilItIsCopied(t *testing.T) {
	inWorld(t, func(w *world) {
		w.wantRun(w.do(once.Op{Key: "k1", Step: "pay"}, w.charge), 1)
		w.wantCode(<-w.start(w.link(is[api.Mark]), once.Op{Key: "k2", Step: "pay"}, w.charge), once.Unavailable)
	})
}
