package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// How long [Fatal.Close] waits for storage to close, normally and after a fatal error.
const (
	closeTimeout       = 30 * time.Second
	closeFailedTimeout = time.Second
)

// Fatal holds the first fatal error of a store. Once that is set the store answers no more calls,
// because what is on its disk can no longer be trusted. All the parts of a store share one Fatal.
type Fatal struct {
	ctx    context.Context // its cause is the fatal error
	cancel context.CancelCauseFunc
}

// NewFatal returns a Fatal with no error set.
func NewFatal() *Fatal {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &Fatal{ctx, cancel}
}

// Set records cause as the fatal error, unless one is set already. It returns [Fatal.Err].
func (f *Fatal) Set(cause error) error {
	f.cancel(fmt.Errorf("the store has stopped: %w", cause))
	return f.Err()
}

// Err returns the fatal error, or nil if there has been none.
func (f *Fatal) Err() error {
	if f.ctx.Err() == nil { // cheaper than Cause, which takes a lock
		return nil
	}
	return context.Cause(f.ctx)
}

// Notify arranges for fn to be called, on a new goroutine, once the fatal error is set. It does
// nothing if fn is nil.
func (f *Fatal) Notify(fn func(error)) {
	if fn != nil {
		context.AfterFunc(f.ctx, func() { fn(f.Err()) })
	}
}

// Recover turns a panic into the fatal error, and stores that in *err. It must be deferred.
func (f *Fatal) Recover(err *error) {
	if p := recover(); p != nil {
		*err = f.Set(fmt.Errorf("panic in storage: %v", p))
	}
}

// Run calls fn on a new goroutine and returns its error. If the fatal error is set first, Run
// returns that without waiting, because a storage call that meets a failed disk may never return.
func (f *Fatal) Run(fn func() error) error {
	select {
	case err := <-f.start(fn):
		return err
	case <-f.ctx.Done():
		return f.Err()
	}
}

// Close calls shutdown on a new goroutine, and waits for it for a limited time, because a failed
// or stalled disk may block it for ever. If the fatal error is set, the result includes it.
func (f *Fatal) Close(shutdown func() error) error {
	done, failed, timeout := f.start(shutdown), f.ctx.Done(), time.After(closeTimeout)
	for {
		select {
		case err := <-done:
			return err
		case <-failed:
			failed, timeout = nil, time.After(closeFailedTimeout)
		case <-timeout:
			stuck := errors.New("storage did not close, so its directory stays locked until this process ends")
			return errors.Join(f.Err(), stuck)
		}
	}
}

// start calls fn on a new goroutine. The channel gets the fatal error if that is set by the time
// fn ends, and otherwise fn's result.
func (f *Fatal) start(fn func() error) <-chan error {
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() { done <- cmp.Or(f.Err(), err) }() // deferred, as fn may call runtime.Goexit
		defer f.Recover(&err)
		err = fn()
	}()
	return done
}
