package transport

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/base/backoff"
)

// maxGateTime bounds how long replies are held back, since the change itself may need a reply.
const maxGateTime = 2 * time.Second

// replyGate holds a member's replies back from Raft while the member's address changes, to avoid a
// data race. Raft rewrites its record of the member under a lock (hashicorp/raft v1.7.3,
// raft.go:624), but reads the record without the lock after each reply (replication.go:660).
type replyGate struct {
	mu      sync.Mutex
	reading map[raft.ServerID]bool // true from a reply until Raft's next request
	closed  raft.ServerID          // the member whose replies are held back
	until   context.Context        // ends when the gate opens again
}

// pass makes an RPC for the goroutine that replicates to the member, and returns once the gate is
// open.
func (g *replyGate) pass(id raft.ServerID, rpc func() error) error {
	g.mu.Lock()
	delete(g.reading, id)
	g.mu.Unlock()
	if err := rpc(); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.closed == id && g.until.Err() == nil {
		opened := g.until.Done()
		g.mu.Unlock()
		<-opened
		g.mu.Lock()
	}
	g.reading[id] = true
	return nil
}

// HoldReplies waits until Raft has finished with the member's last reply, and then runs change
// while it holds back the next reply. The wait is short, because even an idle leader sends a
// request about ten times a second. Calls must not overlap.
func (t *Transport) HoldReplies(ctx context.Context, id raft.ServerID, change func()) {
	g := &t.replies
	ctx, open := context.WithTimeout(ctx, maxGateTime)
	defer open()
	g.mu.Lock()
	g.closed, g.until = id, ctx
	g.mu.Unlock()
	for g.isReading(id) && ctx.Err() == nil {
		backoff.Sleep(ctx, time.Millisecond)
	}
	change()
}

func (g *replyGate) isReading(id raft.ServerID) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.reading[id]
}
