// Package timeout gives each call on a store its deadline without starting a timer.
//
// [context.WithTimeout] makes a timer, a channel and an entry in the parent context. Nearly every
// call is answered long before its deadline, so that work is wasted, and it adds about 40% to the
// processor time of an embedded lookup. A [Context] puts it off until someone asks for its channel.
// The batcher, where calls do their waiting, avoids even that with [Split] and a timer that it
// reuses.
//
// The deadline cannot simply be a parameter, because api.Backend promises it in the context.
package timeout

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Context behaves as the result of [context.WithTimeout] does.
type Context struct {
	parent   context.Context
	deadline time.Time

	start   sync.Once
	started atomic.Pointer[standard] // It is nil until the standard context is needed.
}

type standard struct {
	context.Context
	cancel context.CancelFunc
}

// After returns a context that ends after d. Release it when the call returns.
func After(parent context.Context, d time.Duration) *Context {
	return &Context{parent: parent, deadline: time.Now().Add(d)}
}

// Release stops the timer, if one was started.
func (c *Context) Release() {
	if s := c.started.Load(); s != nil {
		s.cancel()
	}
}

func (c *Context) standard() context.Context {
	c.start.Do(func() {
		ctx, cancel := context.WithDeadline(c.parent, c.deadline)
		c.started.Store(&standard{ctx, cancel})
	})
	return c.started.Load().Context
}

// Deadline implements [context.Context].
func (c *Context) Deadline() (time.Time, bool) {
	if earlier, ok := c.parent.Deadline(); ok && earlier.Before(c.deadline) {
		return earlier, true
	}
	return c.deadline, true
}

// Done implements [context.Context].
func (c *Context) Done() <-chan struct{} { return c.standard().Done() }

// Err implements [context.Context].
func (c *Context) Err() error {
	if c.started.Load() == nil && c.parent.Err() == nil && time.Until(c.deadline) > 0 {
		return nil
	}
	return c.standard().Err()
}

// Value implements [context.Context]. Package context also calls it to find the cause of a
// cancellation and to attach a child, so it must reach the standard context once there is one.
func (c *Context) Value(key any) any {
	if s := c.started.Load(); s != nil {
		return s.Value(key)
	}
	return c.parent.Value(key)
}

// Split returns a channel and a deadline that a caller with its own timer can wait for in place of
// ctx.Done(). The deadline is zero if the channel is enough. When either is reached, ctx has ended
// or is about to.
func Split(ctx context.Context) (done <-chan struct{}, deadline time.Time) {
	c, ok := ctx.(*Context)
	if !ok {
		return ctx.Done(), time.Time{}
	}
	if done, deadline = Split(c.parent); deadline.IsZero() || c.deadline.Before(deadline) {
		deadline = c.deadline
	}
	return done, deadline
}
