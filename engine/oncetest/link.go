package oncetest

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/embedded"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// withdrawalWait limits the wait for a withdrawal, because none comes if the caller chose the
// claim's attempt, and a backend cannot tell who did.
const withdrawalWait = time.Second

// link stands for the network between an [api.Store] and the engine. Its faults happen beneath the
// Store, which therefore reacts to them as it does in production.
type link struct {
	*embedded.Backend
	clocks *clocks
	down   atomic.Bool

	mu         sync.Mutex
	toLose     []reflect.Type // a kind of operation for each reply that is to be lost
	unanswered []unanswered   // only ever appended to, so a copy can be read without mu
}

// unanswered is a claim whose reply was lost. The Store withdraws it in the background, and later
// calls wait for that. They would otherwise find the key pending in some runs and released in others.
type unanswered struct {
	attempt string
	over    <-chan struct{} // closed once the claim is withdrawn or resent, or after withdrawalWait
	end     func()
}

func (l *link) Execute(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	followed := l.followedUpBy(ops)
	for _, claim := range followed {
		defer claim.end()
	}
	if len(followed) == 0 {
		l.awaitWithdrawals(ctx)
	}
	if l.down.Load() {
		return nil, fault.Unavailable("the test has disconnected the store")
	}
	// Calls take no time in a bubble, but the order of a history depends on each being later than the last.
	l.advance(time.Microsecond)
	results, err := l.Backend.Execute(ctx, ops)
	if err != nil || !l.loses(ops) {
		return results, err
	}
	if wire.ReadOnly(ops) {
		return nil, fault.Unavailable("the test has lost the reply")
	}
	return nil, fault.Unknown("the test has lost the reply")
}

// advance moves the engine's time as well as its computer's, which it follows only to within a
// millisecond.
func (l *link) advance(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	target := l.Clock.Read().Now.Add(d)
	l.clocks.ahead.Add(int64(d))
	l.Clock.Advance(target)
}

func (l *link) loseNext(kind reflect.Type) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.toLose = append(l.toLose, kind)
}

func (l *link) stillToLose() []reflect.Type {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.toLose)
}

// loses reports whether the reply to ops is to be lost, and if so notes the claims among them.
func (l *link) loses(ops []api.Op) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.toLose, func(kind reflect.Type) bool {
		return slices.ContainsFunc(ops, func(op api.Op) bool { return reflect.TypeOf(op) == kind })
	})
	if i < 0 || slices.ContainsFunc(l.unanswered, func(claim unanswered) bool { return claim.withdrawnBy(ops[0]) }) {
		return false // Nobody reads the reply to a withdrawal, so the test cannot have meant that.
	}
	l.toLose = slices.Delete(l.toLose, i, i+1)
	for _, op := range ops {
		if claim, ok := op.(api.Claim); ok && claim.Takeover == 0 { // A takeover is never withdrawn.
			waiting, end := context.WithTimeout(context.Background(), withdrawalWait)
			l.unanswered = append(l.unanswered, unanswered{claim.Attempt, waiting.Done(), end})
		}
	}
	return true
}

func (u unanswered) withdrawnBy(op api.Op) bool {
	release, ok := op.(api.Release)
	return ok && release.Attempt == u.attempt
}

func (u unanswered) resentBy(op api.Op) bool {
	claim, ok := op.(api.Claim)
	return ok && claim.Attempt == u.attempt
}

func (l *link) unansweredClaims() []unanswered {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unanswered
}

// followedUpBy returns the unanswered claims that ops withdraw or resend.
func (l *link) followedUpBy(ops []api.Op) (claims []unanswered) {
	for _, claim := range l.unansweredClaims() {
		if slices.ContainsFunc(ops, claim.withdrawnBy) || slices.ContainsFunc(ops, claim.resentBy) {
			claims = append(claims, claim)
		}
	}
	return claims
}

func (l *link) awaitWithdrawals(ctx context.Context) {
	for _, claim := range l.unansweredClaims() {
		select {
		case <-claim.over:
		case <-ctx.Done():
		}
	}
}

func (l *link) List(ctx context.Context, list api.List) (api.Page, error) {
	l.awaitWithdrawals(ctx)
	return l.Backend.List(ctx, list)
}

func (l *link) Request(ctx context.Context, r api.Request) (any, error) {
	l.awaitWithdrawals(ctx)
	return l.Backend.Request(ctx, r)
}
