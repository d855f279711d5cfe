package raftfsm

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/raftfsm/internal/snapshot"
)

// fsm is the engine's state machine as a [raft.FSM].
//
// The Raft log is the durable record, so the machine does not sync. After a crash, Raft applies the
// entries since the last snapshot again, and fsm skips those that the machine still has. After a
// fatal error the machine refuses every entry and every checkpoint, so no entry is ever passed
// over, or truncated before it has been applied.
type fsm struct {
	*storage
	fatal       *disk.Fatal
	truncator   *truncator
	proposals   *atomic.Int32
	appliedTerm *atomic.Uint64
	maxVersion  driver.Version
	onMembers   func(uint64, raft.Configuration)
}

// applied is what the proposer of an entry gets back.
type applied struct {
	term    uint64
	results [][]api.Result
	err     error
}

func (f *fsm) Apply(log *raft.Log) any {
	f.truncator.count(len(log.Data))
	if log.Index <= f.machine.Position().Index {
		return applied{err: errors.New("the entry was applied before")}
	}
	entry, err := driver.DecodeEntry(log.Index, log.Data, f.maxVersion)
	if err != nil {
		return applied{err: f.fatal.Set(fmt.Errorf("entry %d of the log cannot be read: %w", log.Index, err))}
	}
	entry.Unawaited = f.proposals.Load() == 0 // then nobody needs the results
	results, err := f.machine.Apply(entry)
	f.appliedTerm.Store(log.Term)
	return applied{log.Term, results, err}
}

// StoreConfiguration passes on a committed change of members. It must exist in any case: without
// it, Raft does not count the change as applied (hashicorp/raft v1.7.3, fsm.go:111), and refuses to
// take a snapshot until a later entry is (snapshot.go:174).
func (f *fsm) StoreConfiguration(index uint64, members raft.Configuration) {
	f.onMembers(index, members)
}

// Snapshot does no work, because Raft applies nothing while it runs. Persist takes the checkpoint,
// which may therefore be newer than the snapshot's index. That is harmless, since Apply skips the
// entries that the machine already has.
func (f *fsm) Snapshot() (raft.FSMSnapshot, error) { return f, f.fatal.Err() }

func (f *fsm) Persist(sink raft.SnapshotSink) error {
	own, ok := sink.(*snapshot.Sink)
	if !ok {
		return fmt.Errorf("cannot write a checkpoint to a %T", sink)
	}
	return own.Fill(f.machine.Checkpoint) // Raft closes the sink
}

func (*fsm) Release() {}

func (f *fsm) Restore(source io.ReadCloser) error {
	if wrapper, ok := source.(raft.ReadCloserWrapper); ok {
		source = wrapper.WrappedReadCloser()
	}
	own, ok := source.(*snapshot.Reader)
	if !ok {
		return fmt.Errorf("cannot restore a checkpoint from a %T", source)
	}
	if err := f.install(own.Snapshot); err != nil {
		return f.fatal.Set(err) // the old state may be gone
	}
	return nil
}
