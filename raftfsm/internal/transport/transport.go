package raftfsm

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/raftfsm/internal/logstore"
)

const (
	rpcTimeout  = 10 * time.Second
	pooledConns = 2 // for each member: one for entries, one for heartbeats
	retryPause  = 50 * time.Millisecond

	// One request carries this many bytes of entries, or a single entry, so that
	// a slow link too can finish it within rpcTimeout.
	maxAppendBytes = 2 << 20

	// A leader whose disk has made no progress with an append for this many
	// election timeouts falls silent, so that it is replaced.
	stallTimeouts = 3
)

// transport is Raft's TCP transport, less the habits that lose data or time. It
// embeds the concrete type: behind the interface, Raft would not see that it
// can pre-vote.
type transport struct {
	*raft.NetworkTransport
	electionTimeout time.Duration
	log             *logstore.Store
	laggards        *laggards
	vetter          *vetter
	replies         replyGate
	raft            atomic.Pointer[raft.Raft] // set once Raft exists
	resigned        atomic.Bool               // it appends no more, so that a leader steps down

	rpcs    chan raft.RPC
	closed  chan struct{}
	closing sync.Once
	passing sync.WaitGroup
}

func newTCPTransport(streams raft.StreamLayer, logger hclog.Logger) *raft.NetworkTransport {
	return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:                  streams,
		Logger:                  logger,
		MaxPool:                 pooledConns,
		Timeout:                 rpcTimeout,
		MaxRPCsInFlight:         1, // its pipeline can deadlock
		MsgpackUseNewTimeFormat: true,
	})
}

func newTransport(tcp *raft.NetworkTransport, electionTimeout time.Duration, log *logstore.Store, laggards *laggards, vetter *vetter) *transport {
	t := &transport{
		NetworkTransport: tcp, electionTimeout: electionTimeout, log: log, laggards: laggards, vetter: vetter,
		rpcs: make(chan raft.RPC), closed: make(chan struct{}),
	}
	tcp.SetHeartbeatHandler(t.passHeartbeat)
	t.passing.Go(t.passRPCs)
	return t
}

func (t *transport) Close() error {
	t.closing.Do(func() { close(t.closed) }) // Raft closes it for each who awaits its shutdown
	t.passing.Wait()
	return t.NetworkTransport.Close()
}

func (t *transport) stalled() bool { return t.log.Stalled() > stallTimeouts*t.electionTimeout }

func (t *transport) AppendEntries(
	id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	if isHeartbeat(req) { // from a goroutine of its own
		return t.appendPart(id, to, *req, resp)
	}
	return t.replies.pass(id, func() error { return t.appendInParts(id, to, req, resp) })
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0
}

// appendInParts sends the entries in as many requests as their size calls for.
func (t *transport) appendInParts(
	id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	part := *req
	for rest := req.Entries; ; {
		count := fitting(rest)
		part.Entries, rest = rest[:count], rest[count:]
		if err := t.appendPart(id, to, part, resp); err != nil || !resp.Success || len(rest) == 0 {
			return err
		}
		part.PrevLogEntry, part.PrevLogTerm = part.Entries[count-1].Index, part.Entries[count-1].Term
	}
}

// fitting returns how many of the entries go in the next request.
func fitting(entries []*raft.Log) int {
	size := 0
	for i, entry := range entries {
		if size += len(entry.Data); size > maxAppendBytes && i > 0 {
			return i
		}
	}
	return len(entries)
}

// appendPart keeps trying a follower that is away. If it failed instead, Raft
// would back off for up to ten seconds, and a follower that had returned would
// be of no use to the quorum for that long.
func (t *transport) appendPart(
	id raft.ServerID, to raft.ServerAddress, req raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	// A follower commits up to the end of its own log, which may be a stale
	// tail. It may trust only what this request has matched.
	matched := req.PrevLogEntry + uint64(len(req.Entries))
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, matched)

	for {
		if t.stalled() {
			return errors.New("this node's disk has stalled")
		}
		if t.resigned.Load() {
			return errors.New("this node is stopping, and could not commit its last entries")
		}
		err := pastStaleConns(func() error { return t.NetworkTransport.AppendEntries(id, to, &req, resp) })
		switch {
		case isHeartbeat(&req):
			return err
		case err == nil && resp.Success:
			t.laggards.needs(id, matched+1)
			t.log.AwaitDurable(matched) // Raft already counts this node's copy
			return nil
		case err == nil:
			return nil
		}
		if t.laggards.lost(id); !t.leads(id, req.Term) {
			return err
		}
		time.Sleep(retryPause)
	}
}

// awaitsSyncOf reports whether Raft can commit the entries only by way of
// appendPart, which waits for them to be durable here. It is called on Raft's
// main loop, the only place where its role and its voters change.
func (t *transport) awaitsSyncOf(entries []*raft.Log) bool {
	r := t.raft.Load()
	if r == nil || r.State() != raft.Leader || slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type != raft.LogCommand }) {
		return false
	}
	voters := 0
	for _, server := range r.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			voters++
		}
	}
	return voters > 1
}

func (t *transport) InstallSnapshot(
	id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader,
) error {
	t.laggards.needs(id, req.LastLogIndex+1)
	err := t.replies.pass(id, func() error {
		if err := t.vetter.vet(to, data); err != nil {
			return err
		}
		return t.NetworkTransport.InstallSnapshot(id, to, req, resp, data)
	})
	if err != nil || !resp.Success {
		t.laggards.lost(id)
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
