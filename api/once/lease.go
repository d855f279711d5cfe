package once

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
)

// lease renews a grant in the background, and cancels the work when the grant may have been lost.
//
// Each lease is counted from when its request was sent, so it ends here no later than it does in
// the store. Renewals run on timers, so work that finishes within a third of a lease costs no
// goroutine and no renewal.
type lease struct {
	ctx    context.Context
	store  *api.Store
	renew  api.Renew
	grace  time.Duration
	cancel context.CancelCauseFunc

	mu      sync.Mutex  // held during a renewal
	renewal *time.Timer // fires when the next renewal is due
	expiry  *time.Timer // fires when the lease and its grace have run out
	stopped bool
}

// keepLease renews h's lease until stop is called, and calls cancel if the lease is lost. It goes
// on renewing after the lease has run out, because the function may still be running, and a
// successful renewal takes the key back out of doubt.
func keepLease(ctx context.Context, h *holder, cancel context.CancelCauseFunc) (*lease, error) {
	length := h.op.Lease
	l := &lease{
		ctx: context.WithoutCancel(ctx), store: h.store, grace: h.op.Grace, cancel: cancel,
		renew: api.Renew{Namespace: h.record.Namespace, Key: h.record.Key, Token: h.record.Token, Lease: length},
	}
	sent := h.sent
	if time.Since(sent) > length*2/3 { // The claim was slow and used up most of the lease, so renew first.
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

// extend renews the lease once. It schedules the next renewal, unless the token has lost the key.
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

// stop ends the renewals. It waits for a renewal that is under way, which could otherwise reach the
// store after an abandon and undo it.
func (l *lease) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	l.renewal.Stop()
	l.expiry.Stop()
}
