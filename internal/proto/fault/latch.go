package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	closeTimeout       = 30 * time.Second
	closeFailedTimeout = time.Second
)

// Latch holds the first fatal error of a store. Once it has tripped the store
// answers nothing more, for what is on its disk can no longer be trusted.
type Latch struct {
	ctx  context.Context
	trip context.CancelCauseFunc
}

// NewLatch returns a latch that has not tripped.
func NewLatch() *Latch {
	ctx, trip := context.WithCancelCause(context.Background())
	return &Latch{ctx, trip}
}

// Trip records cause, unless there is one already, and returns [Latch.Err].
func (l *Latch) Trip(cause error) error {
	l.trip(fmt.Errorf("the store has stopped: %w", cause))
	return l.Err()
}

// Err returns nil, or why the store has stopped.
func (l *Latch) Err() error {
	if l.ctx.Err() == nil {
		return nil
	}
	return context.Cause(l.ctx)
}

// OnTrip calls f, on a goroutine of its own, when the latch trips.
func (l *Latch) OnTrip(f func(error)) {
	if f != nil {
		context.AfterFunc(l.ctx, func() { f(l.Err()) })
	}
}

// Recover turns a panic into a tripped latch and an error. Defer it.
func (l *Latch) Recover(err *error) {
	if p := recover(); p != nil {
		*err = l.Trip(fmt.Errorf("panic in storage: %v", p))
	}
}

// Guard runs f, which touches storage, and returns its error; or returns
// without it if the latch trips, since f may then be blocked for good.
func (l *Latch) Guard(f func() error) error {
	select {
	case err := <-l.start(f):
		return err
	case <-l.ctx.Done():
		return l.Err()
	}
}

// Close runs shutdown, but returns even if a failed or stalled disk blocks it.
// The error includes the latch's.
func (l *Latch) Close(shutdown func() error) error {
	done := l.start(shutdown)
	timeout := time.NewTimer(closeTimeout)
	defer timeout.Stop()
	for tripped := l.ctx.Done(); ; {
		select {
		case err := <-done:
			return err
		case <-tripped:
			tripped = nil
			timeout.Reset(closeFailedTimeout)
		case <-timeout.C:
			stuck := errors.New("storage did not close, so its directory stays locked until this process ends")
			return errors.Join(l.Err(), stuck)
		}
	}
}

func (l *Latch) start(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() { done <- cmp.Or(l.Err(), err) }() // also if f ends its goroutine
		defer l.Recover(&err)
		err = f()
	}()
	return done
}
