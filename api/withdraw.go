package api

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/base/relay"
)

const (
	maxWithdrawals    = 4096 // Beyond this many calls at once, claims are not withdrawn.
	withdrawalTimeout = 30 * time.Second
	withdrawalGrace   = time.Second // Close waits this long for withdrawals under way.
)

// withdrawals takes back claims whose replies never came. Such a claim may have been granted, but
// its caller got an error and will not run the effect. Left alone, it would block its key for a
// lease and then be in doubt.
//
// Withdrawals run in the background, so that no call outlives its context. They are best effort: if
// one fails, the record falls into doubt, which is safe.
type withdrawals struct {
	backend Backend
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	count  int
	closed bool
}

func newWithdrawals(backend Backend) *withdrawals {
	ctx, cancel := context.WithCancel(context.Background())
	return &withdrawals{backend: backend, ctx: ctx, cancel: cancel}
}

// unanswered withdraws those claims of a finished call whose effect is unknown. It leaves three
// kinds alone. A caller that chose its own attempt may mean to resend it. A remote caller does its
// own withdrawing. And releasing a takeover would say that the earlier holder's effect did not run.
func (w *withdrawals) unanswered(ctx context.Context, given, prepared []Op, results []Result, err error) {
	if e, ok := errors.AsType[*Error](err); ok && e.Applied == AppliedNo {
		return
	}
	var releases []Op
	for i, op := range given {
		if err == nil && (results[i].Err == nil || results[i].Err.Applied == AppliedNo) {
			continue
		}
		if claim, ok := op.(Claim); ok && claim.Attempt == "" && claim.Takeover == 0 {
			sent, _ := prepared[i].(Claim)
			releases = append(releases, withdrawalOf(sent))
		}
	}
	if len(releases) > 0 && !relay.IsRelayed(ctx) {
		w.start(releases)
	}
}

func withdrawalOf(claim Claim) Release {
	release := Release{Namespace: claim.Namespace, Key: claim.Key, Attempt: claim.Attempt, Actor: claim.Actor}
	if claim.Key == "" {
		release.Step = claim.Step
	}
	return release
}

func (w *withdrawals) start(releases []Op) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || w.count == maxWithdrawals {
		return
	}
	w.count++
	w.running.Go(func() {
		ctx, cancel := context.WithTimeout(w.ctx, withdrawalTimeout)
		defer cancel()
		_, _ = w.backend.Execute(ctx, releases)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.count--
	})
}

func (w *withdrawals) close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()

	grace := time.AfterFunc(withdrawalGrace, w.cancel)
	w.running.Wait()
	grace.Stop()
	w.cancel()
}
