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
	ctx    context.Context
	store  *api.Store
	renew  api.Renew
	grace  time.Duration
	cancel context.CancelCauseFunc

	mu      sync.Mutex // held during a renewal
	renewal *time.Timer
	expiry  *time.Timer
	stopped bool
}

// keepLease keeps h's lease until it is stopped, and calls lose if it is lost.
// It goes on renewing even then, since the function is still running and a
// renewal takes the key back out of doubt.
func keepLease(ctx context.Context, h *holder, cancel context.CancelCauseFunc) (*lease, error) {
	length := h.op.Lease
	l := &lease{
		ctx: context.WithoutCancel(ctx), store: h.store, grace: h.op.Grace, cancel: cancel,
		renew: api.Renew{Namespace: h.record.Namespace, Key: h.record.Key, Token: h.record.Token, Lease: length},
	}
	sent := h.sent
	if time.Since(sent) > length*2/3 { // the claim was slow, and too little is left to start on
		sent = time.Now()
		answer, err := l.store.Do(l.ctx, l.renew)
		took := time.Since(sent)
		switch {
		case err != nil:
			return nil, err
		case answer.Outcome != api.OK:
			return nil, ErrLeaseLost
		case took >= length:
			return nil, fmt.Errorf("%w: it lasts %s, and the store took %s to answer", ErrLeaseLost, length, took)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiry = time.AfterFunc(length+l.grace-time.Since(sent), func() { cancel(ErrLeaseLost) })
	l.renewal = time.AfterFunc(length/3-time.Since(sent), l.extend)
	return l, nil
}

func (l *lease) extend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return
	}
	length, sent := l.renew.Lease, time.Now()
	answer, err := l.store.Do(l.ctx, l.renew)
	switch {
	case err != nil:
		l.renewal.Reset(min(length/10, time.Second))
	case answer.Outcome != api.OK:
		l.cancel(ErrLeaseLost)
	default:
		l.expiry.Reset(length + l.grace - time.Since(sent))
		l.renewal.Reset(length/3 - time.Since(sent))
	}
}

// stop waits for a renewal under way, which could otherwise undo an abandonment.
func (l *lease) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	l.renewal.Stop()
	l.expiry.Stop()
}
