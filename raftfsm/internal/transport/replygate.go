package raftfsm

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/base/backoff"
)

// maxGateTime bounds a closing of the gate, since what it waits for may need a reply.
const maxGateTime = 2 * time.Second

// replyGate keeps a member's replies from Raft while its address changes. Raft rewrites
// its record of the member under a lock, but reads it without one after each reply.
type replyGate struct {
	mu      sync.Mutex
	reading map[raft.ServerID]bool // Raft has had a reply, and has sent nothing since
	closed  raft.ServerID
	until   context.Context // the gate is closed to that member until this ends
}

// pass makes an RPC of the goroutine that replicates to the member.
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
	if g.reading == nil {
		g.reading = map[raft.ServerID]bool{}
	}
	g.reading[id] = true
	return nil
}

// during runs change once Raft is done with the member's last reply, and holds back the
// next. That is soon: even an idle leader sends ten times a second. Calls must not overlap.
func (g *replyGate) during(ctx context.Context, id raft.ServerID, change func()) {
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
