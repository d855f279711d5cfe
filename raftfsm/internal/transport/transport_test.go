package transport

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/raftfsm/internal/logstore"
	"github.com/onceward/onceward/raftfsm/internal/snapshot"
)

// Without pre-vote, a node that returns from a partition deposes the leader.
var _ raft.WithPreVote = (*Transport)(nil)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tcpStreams is plain TCP, with no peer handshake.
type tcpStreams struct{ net.Listener }

func (tcpStreams) Dial(to raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	return net.Dial("tcp", string(to))
}

// deliver sends req from one transport to another, and returns the requests
// that reach the main loop of the Raft behind it.
func deliver(t *testing.T, req raft.AppendEntriesRequest) (got []*raft.AppendEntriesRequest) {
	t.Helper()
	var ends [2]*Transport
	for i := range ends {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		ends[i] = New(t.Context(), Config{
			Stalled: func() bool { return false },
			Streams: tcpStreams{listener}, ElectionTimeout: time.Second, Log: new(logstore.Store), RaftLogger: hclog.NewNullLogger(),
		})
		defer ends[i].Close()
		defer ends[i].CloseStreams()
	}
	ends[1].SetHeartbeatHandler(func(rpc raft.RPC) { rpc.Respond(new(raft.AppendEntriesResponse), nil) })
	sent := make(chan error, 1)
	go func() { sent <- ends[0].AppendEntries("b", ends[1].LocalAddr(), &req, new(raft.AppendEntriesResponse)) }()
	for {
		select {
		case rpc := <-ends[1].Consumer():
			got = append(got, rpc.Command.(*raft.AppendEntriesRequest))
			rpc.Respond(&raft.AppendEntriesResponse{Success: true}, nil)
		case err := <-sent:
			if err != nil || len(got) == 0 {
				t.Fatalf("%d requests reached the main loop, and the sender got %v", len(got), err)
			}
			return got
		}
	}
}

func TestAHeartbeatGoesThroughTheMainLoop(t *testing.T) {
	if got := deliver(t, raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{Addr: []byte("a")}, Term: 3}); got[0].Term != 3 {
		t.Errorf("got %+v", got[0])
	}
}

func TestAFollowerIsToldToCommitOnlyWhatWasMatched(t *testing.T) {
	for committed, want := range map[uint64]uint64{5: 5, 8: 8, 20: 8} {
		req := raft.AppendEntriesRequest{Term: 3, PrevLogEntry: 7, Entries: []*raft.Log{{Index: 8}}, LeaderCommitIndex: committed}
		if got := deliver(t, req)[0].LeaderCommitIndex; got != want {
			t.Errorf("with %d committed it was told %d, want %d", committed, got, want)
		}
	}
}

func TestLargeEntriesAreSentAFewAtATime(t *testing.T) {
	req := raft.AppendEntriesRequest{Term: 9, PrevLogEntry: 7, PrevLogTerm: 1, LeaderCommitIndex: 10}
	for i, size := range []int{maxAppendBytes / 2, maxAppendBytes / 2, maxAppendBytes + 1, 1, 1} {
		req.Entries = append(req.Entries, &raft.Log{Index: uint64(8 + i), Term: uint64(2 + i), Data: make([]byte, size)})
	}
	var got []string
	for _, part := range deliver(t, req) {
		got = append(got, fmt.Sprintf("%d after %d:%d, commit %d", len(part.Entries), part.PrevLogEntry, part.PrevLogTerm, part.LeaderCommitIndex))
	}
	if want := []string{"2 after 7:1, commit 9", "1 after 9:3, commit 10", "2 after 10:4, commit 10"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// countedStreams counts its dials, and connects each to a member that hangs up.
type countedStreams struct {
	raft.StreamLayer
	dials int
}

func (*countedStreams) Accept() (net.Conn, error) { return nil, net.ErrClosed }
func (*countedStreams) Close() error              { return nil }

func (s *countedStreams) Dial(raft.ServerAddress, time.Duration) (net.Conn, error) {
	s.dials++
	conn, member := net.Pipe()
	return conn, member.Close()
}

// The check of a large snapshot takes longer than the receiver keeps a silent connection open.
func TestASnapshotIsCheckedBeforeRaftConnectsToSendIt(t *testing.T) {
	checkpoint := func(dir string) (uint64, error) {
		return 1, errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "000001.sst"), []byte("table"), 0o600))
	}
	snapshots, err := snapshot.Open(vfs.Default, t.TempDir(), disk.NewFatal())
	must(t, err)
	sink, err := snapshots.Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{}, 0, nil)
	must(t, err)
	must(t, errors.Join(sink.(*snapshot.Sink).Fill(checkpoint), sink.Close()))
	must(t, os.Remove(filepath.Join(snapshots.Newest().Checkpoint(), "000001.sst")))
	_, damaged, err := snapshots.Open(sink.ID())
	must(t, err)
	defer damaged.Close()

	forRaft := new(countedStreams)
	sender := New(t.Context(), Config{
		Stalled: func() bool { return false },
		Streams: forRaft, Logger: slog.New(slog.DiscardHandler), RaftLogger: hclog.NewNullLogger(), Checkpoint: checkpoint,
	})
	defer sender.Close()
	sender.cfg.Streams = new(countedStreams) // so that the check's own dial is not counted
	err = sender.InstallSnapshot("b", "b", new(raft.InstallSnapshotRequest), new(raft.InstallSnapshotResponse), damaged)
	if !errors.Is(err, os.ErrNotExist) || forRaft.dials > 0 {
		t.Errorf("Raft dialled %d times, and got %v", forRaft.dials, err)
	}
}
