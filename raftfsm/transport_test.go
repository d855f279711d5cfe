package raftfsm

import (
	"io"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/raftfsm/internal/logstore"
)

// Without pre-vote, a node that returns from a partition deposes the leader.
var _ raft.WithPreVote = (*transport)(nil)

// deliver sends req from one transport to another, and returns what reaches
// the main loop of the Raft behind it.
func deliver(t *testing.T, req raft.AppendEntriesRequest) *raft.AppendEntriesRequest {
	t.Helper()
	var ends [2]*transport
	for i := range ends {
		tcp, err := raft.NewTCPTransport("127.0.0.1:0", nil, 1, testkit.Patience, io.Discard)
		must(t, err)
		defer tcp.Close()
		ends[i] = &transport{NetworkTransport: tcp, replica: &replica{node: new(node), storage: &storage{stable: new(logstore.Store)}}}
		defer tcp.CloseStreams()
	}
	ends[1].SetHeartbeatHandler(func(rpc raft.RPC) { rpc.Respond(new(raft.AppendEntriesResponse), nil) })
	sent := make(chan error, 1)
	go func() { sent <- ends[0].AppendEntries("b", ends[1].LocalAddr(), &req, new(raft.AppendEntriesResponse)) }()
	select {
	case rpc := <-ends[1].Consumer():
		rpc.Respond(new(raft.AppendEntriesResponse), nil)
		must(t, <-sent)
		return rpc.Command.(*raft.AppendEntriesRequest)
	case err := <-sent:
		t.Fatalf("it was answered behind the main loop's back, with %v", err)
		return nil
	}
}

func TestAHeartbeatGoesThroughTheMainLoop(t *testing.T) {
	if got := deliver(t, raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{Addr: []byte("a")}, Term: 3}); got.Term != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestAFollowerIsToldToCommitOnlyWhatWasMatched(t *testing.T) {
	for committed, want := range map[uint64]uint64{5: 5, 8: 8, 20: 8} {
		req := raft.AppendEntriesRequest{Term: 3, PrevLogEntry: 7, Entries: []*raft.Log{{Index: 8}}, LeaderCommitIndex: committed}
		if got := deliver(t, req).LeaderCommitIndex; got != want {
			t.Errorf("with %d committed it was told %d, want %d", committed, got, want)
		}
	}
}
