package raftfsm

import (
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	rpcTimeout  = 10 * time.Second
	pooledConns = 2 // for each member: one for entries, one for heartbeats
	retryPause  = 50 * time.Millisecond

	// A leader whose disk has held an append for this many election timeouts
	// falls silent, so that it is replaced.
	stallTimeouts = 3
)

// transport is Raft's TCP transport, less the habits that lose data or time. It
// embeds the concrete type: behind the interface, Raft would not see that it
// can pre-vote.
type transport struct {
	*raft.NetworkTransport
	replica *replica
	raft    atomic.Pointer[raft.Raft] // set once Raft exists
}

func newTransport(r *replica, logger hclog.Logger) *transport {
	return &transport{replica: r, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:                  newRaftStreams(r.node.network, r.self),
		Logger:                  logger,
		MaxPool:                 pooledConns,
		Timeout:                 rpcTimeout,
		MaxRPCsInFlight:         1, // its pipeline can deadlock
		MsgpackUseNewTimeFormat: true,
	})}
}

// SetHeartbeatHandler turns Raft's fast path for heartbeats off. That raises the
// term behind the main loop's back, and a deposed leader then writes an entry
// under its successor's term, so that replicas diverge.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntries keeps trying a follower that is away. If it failed instead, Raft
// would back off for up to ten seconds, and a follower that had returned would
// be of no use to the quorum for that long.
func (t *transport) AppendEntries(
	id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	// A follower commits up to the end of its own log, which may be a stale
	// tail. It may trust only what this request has matched.
	matched := req.PrevLogEntry + uint64(len(req.Entries))
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, matched)

	heartbeat := matched == 0
	for {
		if t.replica.stable.Stalled() > stallTimeouts*t.replica.node.opts.ElectionTimeout {
			return errors.New("this node's disk has stalled")
		}
		err := pastStaleConns(func() error { return t.NetworkTransport.AppendEntries(id, to, req, resp) })
		switch {
		case heartbeat:
			return err
		case err == nil && resp.Success:
			t.replica.laggards.needs(id, matched+1)
			return nil
		case err == nil:
			return nil
		}
		if t.replica.laggards.lost(id); !t.leads(id, req.Term) {
			return err
		}
		time.Sleep(retryPause)
	}
}

func (t *transport) InstallSnapshot(
	id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader,
) error {
	t.replica.laggards.needs(id, req.LastLogIndex+1)
	err := t.NetworkTransport.InstallSnapshot(id, to, req, resp, data)
	if err != nil || !resp.Success {
		t.replica.laggards.lost(id)
	}
	return err
}

// leads reports whether this node still leads the member in that term.
func (t *transport) leads(id raft.ServerID, term uint64) bool {
	r := t.raft.Load()
	return r != nil && r.State() == raft.Leader && r.CurrentTerm() == term &&
		slices.ContainsFunc(r.GetConfiguration().Configuration().Servers, func(s raft.Server) bool { return s.ID == id })
}

func (t *transport) RequestPreVote(
	id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse,
) error {
	return pastStaleConns(func() error { return t.NetworkTransport.RequestPreVote(id, to, req, resp) })
}

func (t *transport) RequestVote(
	id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse,
) error {
	return pastStaleConns(func() error { return t.NetworkTransport.RequestVote(id, to, req, resp) })
}

// pastStaleConns repeats an RPC that failed on a pooled connection whose other
// end has gone. Otherwise each would cost an election a whole round.
func pastStaleConns(rpc func() error) (err error) {
	for range pooledConns + 1 {
		began := time.Now()
		if err = rpc(); err == nil || errors.Is(err, errDial) || time.Since(began) >= rpcTimeout {
			break
		}
	}
	return err
}
