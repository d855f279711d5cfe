package once_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/testing/restored"
)

func TestAPausedStoreReplaysAndReconcilesButRunsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.wantRun(w.do(once.Op{Key: "done", Step: "pay"}, w.charge), 1)
		for _, key := range []string{"found", "lost", "rerun"} {
			w.leaveInDoubt(once.Op{Key: key})
		}
		time.Sleep(once.DefaultSettle)
		w.store = restored.From(w, w.store)

		for _, key := range []string{"done", "fresh", "fresh", ""} {
			w.wantReplay(w.do(once.Op{Key: key, Step: "pay"}, w.charge), 1)
		}
		w.wantReplay(w.do(once.Op{Key: "found"}, w.charge, finding(2, nil)), 2)

		// Its holder may have been at work after the backup, so the settling delay starts again.
		w.wantCode(w.do(once.Op{Key: "lost"}, w.charge, noTrace), once.InDoubt)
		time.Sleep(once.DefaultSettle)
		for _, got := range []outcome{
			w.do(once.Op{Key: "new"}, w.charge),
			w.do(once.Op{Key: "lost"}, w.charge, noTrace),
			w.do(once.Op{Key: "rerun", Rerun: true}, w.charge),
		} {
			w.wantCode(got, once.Unavailable)
			if cause, ok := errors.AsType[*api.Error](got.err); !ok || cause.Code != api.Paused || !strings.Contains(got.err.Error(), "onceward resume") {
				w.Errorf("got %v", got.err)
			}
		}
		w.wantEffects(4)

		restored.Resume(w, w.store)
		w.wantRun(w.do(once.Op{Key: "new"}, w.charge), 5)
	})
}

func TestAReopenedKeyRunsAgainAndItsCopiesAreReopenedApart(t *testing.T) {
	inWorld(t, func(w *world) {
		reopen := func(key string) {
			w.must(api.Reopen{Key: key, Token: w.wantState(key, api.StateCommitted).Token, Note: "it did not run"})
		}
		original, copied := once.Op{Key: "k1", Step: "pay"}, once.Op{Key: "k2", Step: "pay"}
		w.wantRun(w.do(original, w.charge), 1)
		w.wantReplay(w.do(copied, w.charge), 1)
		reopen("k2") // The original still holds the step.
		w.wantReplay(w.do(copied, w.charge), 1)

		reopen("k1")
		w.wantRun(w.do(original, w.charge), 2)
		w.wantReplay(w.do(copied, w.charge), 1)
		reopen("k2")
		w.wantReplay(w.do(copied, w.charge), 2)

		reopen("k1")
		w.wantRun(w.do(once.Op{Step: "pay"}, w.charge), 3)
	})
}

func TestNoKeyOfAStepReplaysAResultThatIsRedacted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.wantRun(w.do(once.Op{Key: "original", Step: "pay"}, w.charge), 1)
		w.wantReplay(w.do(once.Op{Key: "earlier", Step: "pay"}, w.charge), 1)
		w.must(api.Redact{Key: "original"})
		for _, key := range []string{"original", "earlier", "later", "later"} {
			w.wantCode(w.do(once.Op{Key: key, Step: "pay"}, w.charge), once.NotKept)
			if r := w.wantState(key, api.StateCommitted); !r.Redacted {
				w.Errorf("the record of %s is not redacted: %+v", key, r)
			}
		}
		w.wantEffects(1)
	})
}
