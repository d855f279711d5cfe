package load

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// caller is one of the goroutines that run tasks.
type caller struct {
	index int
	ctx   context.Context // passed to its tasks
	stop  <-chan struct{} // closed when no more tasks should start
	began time.Time       // what Began returns for the current task
	timer *time.Timer
}

type callerKey struct{}

// together runs loop on count goroutines, and waits for them all. It returns the first error, or
// the cause of ctx's end.
func together(ctx context.Context, count int, loop func(*caller) error) error {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var callers sync.WaitGroup
	for i := range count {
		callers.Go(func() {
			// Each caller has a context of its own. Tasks derive contexts from it, and with a
			// shared parent they would all contend for that parent's lock.
			own, cancel := context.WithCancel(ctx)
			defer cancel()
			c := &caller{index: i, stop: running.Done()}
			c.ctx = context.WithValue(own, callerKey{}, c)
			if err := loop(c); err != nil {
				stop(err)
			}
		})
	}
	callers.Wait()
	return context.Cause(running)
}

func (c *caller) stopped() bool {
	select {
	case <-c.stop:
		return true
	default:
		return false
	}
}

// sleep waits for d, and returns false if the caller is stopped first.
func (c *caller) sleep(d time.Duration) bool {
	switch {
	case d <= 0:
		return !c.stopped()
	case c.timer == nil:
		c.timer = time.NewTimer(d)
	default:
		c.timer.Reset(d)
	}
	select {
	case <-c.timer.C:
		return true
	case <-c.stop:
		return false
	}
}

// numbers hands out 0, 1, 2 and so on.
type numbers struct{ next atomic.Uint64 }

func (n *numbers) take() uint64 { return n.next.Add(1) - 1 }
