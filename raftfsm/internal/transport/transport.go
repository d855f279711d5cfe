// Package transport is hashicorp/raft's TCP transport, run over the peer network, with our
// workarounds for the ways in which the library can lose data or time. Each workaround cites the
// upstream issue or source line, so that it can be removed once the library is mended.
//
// What always holds:
//   - Only Raft's main loop changes the term; see heartbeats.go.
//   - Raft hears that a follower has an entry only once the leader's own copy is durable, and a
//     follower is told to commit only entries that it has just matched; see append.go. That
//     holds in a pipeline too, because Raft is given only our own; see pipeline.go.
//   - A snapshot is read and checked in full before it is sent; see snapshot.go.
package transport

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/raftfsm/internal/logstore"
	"github.com/onceward/onceward/raftfsm/internal/snapshot"
)

// Timeout bounds one RPC, and any pause in the transfer of a snapshot.
const Timeout = 10 * time.Second

const pooledConns = 2 // for each member: one for entries, one for heartbeats

var errStalled = errors.New("this node's disk has stalled")

// Config is what a [Transport] needs from its node.
type Config struct {
	Streams         raft.StreamLayer // see [NewStreams]
	Log             *logstore.Store
	ElectionTimeout time.Duration
	Fatal           *disk.Fatal
	Logger          *slog.Logger
	RaftLogger      hclog.Logger

	// Stalled reports whether the node's disk has stalled. The node then sends no heartbeats and asks
	// for no votes, so that another leads. Raft alone would go on as the leader (hashicorp/raft
	// v1.7.3, issue 503).
	Stalled func() bool

	// Checkpoint writes the node's state to dir, and returns its applied index. The transport
	// uses it to replace a snapshot that turns out to be damaged.
	Checkpoint func(dir string) (uint64, error)
}

// Transport is a [raft.Transport]. It embeds the library's concrete type and not the interface,
// because Raft turns pre-vote off unless the transport has the method for it (hashicorp/raft
// v1.7.3, api.go:546).
type Transport struct {
	*raft.NetworkTransport
	cfg       Config
	life      context.Context
	replies   replyGate
	nextIndex sync.Map                          // the entry that each reachable follower needs next
	raft      atomic.Pointer[raft.Raft]         // nil until Attach
	damaged   atomic.Pointer[snapshot.Snapshot] // the first to fail verify since the last that passed
	resigned  atomic.Bool

	rpcs    chan raft.RPC // to Raft's main loop
	closed  chan struct{}
	closing sync.Once
	passing sync.WaitGroup
}

// New starts to accept connections. The end of life cuts short any check of a snapshot.
// Pass the transport to [raft.NewRaft], and then call [Transport.Attach].
func New(life context.Context, cfg Config) *Transport {
	t := &Transport{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream:                  cfg.Streams,
			Logger:                  cfg.RaftLogger,
			MaxPool:                 pooledConns,
			Timeout:                 Timeout,
			MaxRPCsInFlight:         2 * appendsInFlight, // so that only our own limit ever blocks
			MsgpackUseNewTimeFormat: true,
		}),
		cfg: cfg, life: life, replies: replyGate{reading: map[raft.ServerID]bool{}},
		rpcs: make(chan raft.RPC), closed: make(chan struct{}),
	}
	t.NetworkTransport.SetHeartbeatHandler(t.passHeartbeat)
	t.passing.Go(t.passRPCs)
	return t
}

// Attach gives the transport the Raft that uses it, whose role and term the workarounds read.
func (t *Transport) Attach(r *raft.Raft) { t.raft.Store(r) }

// Resign makes every later append and heartbeat fail, so that a leader steps down.
func (t *Transport) Resign() { t.resigned.Store(true) }

// Close stops the transport. It may be called more than once, because Raft calls it each time that
// its shutdown is awaited (hashicorp/raft v1.7.3, future.go:177).
func (t *Transport) Close() error {
	t.closing.Do(func() { close(t.closed) })
	t.passing.Wait()
	return t.NetworkTransport.Close()
}

// RequestPreVote implements [raft.WithPreVote].
func (t *Transport) RequestPreVote(
	id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse,
) error {
	if t.cfg.Stalled() {
		return errStalled
	}
	return retryStaleConns(func() error { return t.NetworkTransport.RequestPreVote(id, to, req, resp) })
}

// RequestVote implements [raft.Transport].
func (t *Transport) RequestVote(
	id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse,
) error {
	if t.cfg.Stalled() { // a leader that hands over skips the pre-vote
		return errStalled
	}
	return retryStaleConns(func() error { return t.NetworkTransport.RequestVote(id, to, req, resp) })
}

// retryStaleConns repeats an RPC that may have failed on a pooled connection whose other end has
// gone. The library tries one connection and gives up (hashicorp/raft v1.7.3,
// net_transport.go:483), so each stale connection would cost an election a whole round.
func retryStaleConns(rpc func() error) (err error) {
	for range pooledConns + 1 {
		began := time.Now()
		err = rpc()
		if err == nil || errors.Is(err, errDial) || time.Since(began) >= Timeout {
			break
		}
	}
	return err
}
