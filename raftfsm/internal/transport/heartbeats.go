package transport

import (
	"time"

	"github.com/hashicorp/raft"
)

// Heartbeats need two workarounds, and the first causes the need for the second.
//
// Raft's fast path handles a heartbeat outside its main loop (hashicorp/raft v1.7.3, api.go:616;
// issue 695). The heartbeat can raise the term (raft.go:1462) while the loop still acts as the
// leader. The loop then writes an entry under its successor's term (raft.go:1248), and replicas
// diverge. So the fast path is off, and heartbeats queue for the main loop.
//
// But the main loop also writes entries and installs snapshots (raft.go:1539 and 1814). A follower
// that is busy with a large one would seem dead, and its leader would step down. The caller would
// send the entry again, and the next leader would fare no better. So if the loop stays busy, the
// transport answers a heartbeat of the current term itself, and changes nothing. No answer to a
// caller depends on that reply, because a leader proves that it leads by probes and by commits.

// A heartbeat waits for the main loop for the election timeout divided by busyWaitDivisor.
const busyWaitDivisor = 8

// Consumer returns the RPCs for Raft's main loop.
func (t *Transport) Consumer() <-chan raft.RPC { return t.rpcs }

// SetHeartbeatHandler ignores Raft's handler, which turns the fast path off.
func (*Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// passRPCs takes every RPC but a heartbeat to the main loop.
func (t *Transport) passRPCs() {
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			select {
			case t.rpcs <- rpc:
			case <-t.closed:
			}
		case <-t.closed:
			return
		}
	}
}

// passHeartbeat takes a heartbeat to the main loop, or answers it if the loop stays busy.
func (t *Transport) passHeartbeat(rpc raft.RPC) {
	req := rpc.Command.(*raft.AppendEntriesRequest)
	for {
		select {
		case t.rpcs <- rpc:
			return
		case <-t.closed:
			return
		case <-time.After(t.cfg.ElectionTimeout / busyWaitDivisor):
		}
		r := t.raft.Load()
		if r != nil && r.State() == raft.Follower && r.CurrentTerm() == req.Term && !t.cfg.Stalled() {
			rpc.Respond(&raft.AppendEntriesResponse{Term: req.Term, Success: true}, nil)
			return
		}
	}
}
