package raftfsm

import (
	"time"

	"github.com/hashicorp/raft"
)

// Heartbeats have two traps, one on each side of Raft's main loop.
//
// Raft's own fast path handles them beside the loop. That raises the term behind
// the loop's back, and a deposed leader then writes an entry under its
// successor's term, so that replicas diverge.
//
// But if they only queue for the loop, a follower that is writing a large entry
// or installing a snapshot seems dead, and its leader steps down. The caller
// sends the entry again, and the next leader fares no better.
//
// So a heartbeat goes to the loop, and if that stays busy, it is answered here
// with nothing changed. No answer to a caller rests on it: a leader proves that
// it leads by probes and by commits.

// busyPatience is the part of an election timeout for which a heartbeat waits
// for the loop.
const busyPatience = 8

// Consumer returns the RPCs for Raft's main loop.
func (t *transport) Consumer() <-chan raft.RPC { return t.rpcs }

// SetHeartbeatHandler ignores Raft's handler.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// passRPCs takes every RPC but a heartbeat to the main loop.
func (t *transport) passRPCs() {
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

func (t *transport) passHeartbeat(rpc raft.RPC) {
	req := rpc.Command.(*raft.AppendEntriesRequest)
	for {
		select {
		case t.rpcs <- rpc:
			return
		case <-t.closed:
			return
		case <-time.After(t.electionTimeout / busyPatience):
		}
		if r := t.raft.Load(); r != nil && r.State() == raft.Follower && r.CurrentTerm() == req.Term && !t.stalled() {
			rpc.Respond(&raft.AppendEntriesResponse{Term: req.Term, Success: true}, nil)
			return
		}
	}
}
