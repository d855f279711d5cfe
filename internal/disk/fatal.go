package disk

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

// Fatal holds the first fatal error of a store. Once it has tripped the store
// answers nothing more, for what is on its disk can no longer be trusted.
type Fatal struct {
	ctx  context.Context
	trip context.CancelCauseFunc
}

// NewFatal returns a latch that has not tripped.
func NewFatal() *Fatal {
	ctx, trip := context.WithCancelCause(context.Background())
	return &Fatal{ctx, trip}
}

// Set records cause, unless there is one already, and returns [Fatal.Err].
func (l *Fatal) Set(cause error) error {
	l.trip(fmt.Errorf("the store has stopped: %w", cause))
	return l.Err()
}

// Err returns nil, or why the store has stopped.
func (l *Fatal) Err() error {
	if l.ctx.Err() == nil {
		return nil
	}
	return context.Cause(l.ctx)
}

// Notify calls f, on a goroutine of its own, when the latch trips.
func (l *Fatal) Notify(f func(error)) {
	if f != nil {
		context.AfterFunc(l.ctx, func() { f(l.Err()) })
	}
}

// Recover turns a panic into a tripped latch and an error. Defer it.
func (l *Fatal) Recover(err *error) {
	if p := recover(); p != nil {
		*err = l.Set(fmt.Errorf("panic in storage: %v", p))
	}
}

// Run runs f, which touches storage, and returns its error; or returns
// without it if the latch trips, since f may then be blocked for good.
func (l *Fatal) Run(f func() error) error {
	select {
	case err := <-l.start(f):
		return err
	case <-l.ctx.Done():
		return l.Err()
	}
}

// Close runs shutdown, but returns even if a failed or stalled disk blocks it.
// The error includes the latch's.
func (l *Fatal) Close(shutdown func() error) error {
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

func (l *Fatal) start(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() { done <- cmp.Or(l.Err(), err) }() // also if f ends its goroutine
		defer l.Recover(&err)
		err = f()
	}()
	return done
}
