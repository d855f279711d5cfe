package once

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
)

// lease renews a grant, and says when it can no longer be counted on.
//
// A lease is counted from when its request was sent, so it ends here no later
// than in the store. It runs on timers: work that is over within a third of a
// lease costs no goroutine and no renewal.
type lease struct {
	ctx   context.Context
	store *api.Store
	renew api.Renew
	grace time.Duration
	lose  context.CancelCauseFunc

	mu      sync.Mutex // held during a renewal
	due     *time.Timer
	lapse   *time.Timer
	stopped bool
}

// keepLease keeps h's lease until it is stopped, and calls lose if it is lost.
// It goes on renewing even then, since the function is still running and a
// renewal takes the key back out of doubt.
func keepLease(ctx context.Context, h *holder, lose context.CancelCauseFunc) (*lease, error) {
	term := h.op.Lease
	l := &lease{
		ctx: context.WithoutCancel(ctx), store: h.store, grace: h.op.Grace, lose: lose,
		renew: api.Renew{Namespace: h.record.Namespace, Key: h.record.Key, Token: h.record.Token, Lease: term},
	}
	sent := h.sent
	if time.Since(sent) > term*2/3 { // the claim was slow, and too little is left to start on
		sent = time.Now()
		answer, err := l.store.Do(l.ctx, l.renew)
		switch took := time.Since(sent); {
		case err != nil:
			return nil, err
		case answer.Outcome != api.OK:
			return nil, ErrLeaseLost
		case took >= term:
			return nil, fmt.Errorf("%w: it lasts %s, and the store took %s to answer", ErrLeaseLost, term, took)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lapse = time.AfterFunc(term+l.grace-time.Since(sent), func() { lose(ErrLeaseLost) })
	l.due = time.AfterFunc(term/3-time.Since(sent), l.extend)
	return l, nil
}

func (l *lease) extend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return
	}
	term, sent := l.renew.Lease, time.Now()
	switch answer, err := l.store.Do(l.ctx, l.renew); {
	case err != nil:
		l.due.Reset(min(term/10, time.Second))
	case answer.Outcome != api.OK:
		l.lose(ErrLeaseLost)
	default:
		l.lapse.Reset(term + l.grace - time.Since(sent))
		l.due.Reset(term/3 - time.Since(sent))
	}
}

// stop waits for a renewal under way, which could otherwise undo an abandonment.
func (l *lease) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	l.due.Stop()
	l.lapse.Stop()
}
