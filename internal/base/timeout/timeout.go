// Package timeout is [context.WithTimeout] for calls that seldom need it.
//
// That makes a timer, a channel and an entry in its parent, which is a good part
// of what a call costs. A [Context] makes them only if it is asked for its
// channel, and a waiter with a timer of its own can use [Split] instead.
package timeout

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Context ends with its parent, or at its deadline.
type Context struct {
	parent   context.Context
	deadline time.Time

	making sync.Once
	made   atomic.Pointer[made]
}

type made struct {
	context.Context
	cancel context.CancelFunc
}

// After returns a context that ends after d. Release it when the call returns.
func After(parent context.Context, d time.Duration) *Context {
	return &Context{parent: parent, deadline: time.Now().Add(d)}
}

// Release frees the timer, if there is one.
func (c *Context) Release() {
	if m := c.made.Load(); m != nil {
		m.cancel()
	}
}

func (c *Context) real() context.Context {
	c.making.Do(func() {
		ctx, cancel := context.WithDeadline(c.parent, c.deadline)
		c.made.Store(&made{ctx, cancel})
	})
	return c.made.Load().Context
}

// Deadline implements [context.Context].
func (c *Context) Deadline() (time.Time, bool) {
	if earlier, ok := c.parent.Deadline(); ok && earlier.Before(c.deadline) {
		return earlier, true
	}
	return c.deadline, true
}

// Done implements [context.Context].
func (c *Context) Done() <-chan struct{} { return c.real().Done() }

// Err implements [context.Context]. It is never nil past the deadline, or once
// the parent's is not, which is what a user of [Split] goes by.
func (c *Context) Err() error {
	if c.parent.Err() == nil && time.Until(c.deadline) > 0 && c.made.Load() == nil {
		return nil
	}
	ctx := c.real()
	if c.parent.Err() != nil || time.Until(c.deadline) <= 0 {
		<-ctx.Done() // its timer, or its parent, is about to end it
	}
	return ctx.Err()
}

// Value implements [context.Context].
func (c *Context) Value(key any) any {
	if m := c.made.Load(); m != nil {
		return m.Value(key) // through which package context finds a cause, and where to hang a child
	}
	return c.parent.Value(key)
}

// Split returns what to wait for in place of ctx.Done(): a channel, and a deadline
// unless that is zero. After either, ctx.Err() is not nil.
func Split(ctx context.Context) (done <-chan struct{}, deadline time.Time) {
	if c, ok := ctx.(*Context); ok {
		return c.parent.Done(), c.deadline
	}
	return ctx.Done(), time.Time{}
}
