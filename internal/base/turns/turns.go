// Package turns bounds how much work of one kind runs at once.
//
// Go's scheduler has no priorities. If a thousand requests each have 5 ms of work ready to run,
// Raft's next heartbeat waits behind all of them, and the leader is deposed. A goroutine that waits
// for a turn is asleep, so it is in nobody's way.
//
// Work is sorted by its size, and each size has turns of its own, so that small work never waits
// for large.
package turns

import (
	"context"
	"runtime"
	"time"
)

const (
	// Sizes is how many sizes of work a [Gate] tells apart.
	Sizes = 3

	smallBytes  = 32 << 10
	mediumBytes = 256 << 10

	// A turn passes from one goroutine to the next for this long before the rest of the process
	// gets to run. Yielding on every turn would starve the gate whenever the process is busy.
	slice = 2 * time.Millisecond
)

// Gate hands out turns, in the order in which they were asked for. Each channel holds the free
// turns of one size, and a turn is the time at which it last yielded.
type Gate [Sizes]chan time.Time

// New returns a gate with count turns for each size of work.
func New(count int) *Gate {
	g := new(Gate)
	for size := range g {
		g[size] = make(chan time.Time, count)
		for range count {
			g[size] <- time.Time{}
		}
	}
	return g
}

// ForProcessors returns a gate for computing, which leaves one processor to everything else.
func ForProcessors() *Gate { return New(max(runtime.GOMAXPROCS(0)-1, 1)) }

// Turn is the right to run.
type Turn struct {
	free    chan time.Time
	yielded time.Time
}

// Take waits for a turn to work on so many bytes. It reports false if ctx ends first.
func (g *Gate) Take(ctx context.Context, bytes int) (Turn, bool) {
	t := Turn{free: g[0]}
	if bytes > mediumBytes {
		t.free = g[2]
	} else if bytes > smallBytes {
		t.free = g[1]
	}
	select {
	case t.yielded = <-t.free: // A free turn spares ctx the making of its channel.
	default:
		select {
		case t.yielded = <-t.free:
		case <-ctx.Done():
			return Turn{}, false
		}
	}
	// Yield while holding the turn. Rivals that are ready to run then go to sleep at the gate, where
	// otherwise each would find the turn free and do its work ahead of Raft's goroutines.
	if time.Since(t.yielded) > slice {
		runtime.Gosched()
		t.yielded = time.Now()
	}
	return t, true
}

// End gives the turn back. It does nothing to the zero Turn.
func (t Turn) End() {
	if t.free != nil {
		t.free <- t.yielded
	}
}

// Pass paces a short piece of work that may block, such as a write to a socket, and so must not
// hold a turn. Each goroutine is woken only once the one before it is running, so a crowd that
// passes the gate is never ready to run all at once.
func (g *Gate) Pass(bytes int) {
	t, _ := g.Take(context.Background(), bytes)
	t.End()
}
