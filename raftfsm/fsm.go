package raftfsm

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/raftfsm/internal/snapshot"
)

// fsm is the engine's state machine as a [raft.FSM].
//
// The Raft log is the durable record, so the machine does not sync. After a crash, Raft applies the
// entries since the last snapshot again, and fsm skips those that the machine still has. After a
// fatal error the machine refuses every entry and every checkpoint, so no entry is ever passed
// over, or truncated before it has been applied.
//
// Raft may call fsm before startReplica has finished, so it must use only the replica's node,
// storage, truncator and counters.
type fsm struct{ *replica }

// applied is what the proposer of an entry gets back.
type applied struct {
	term    uint64
	results [][]api.Result
	err     error
}

func (f fsm) Apply(log *raft.Log) any {
	f.truncator.count(len(log.Data))
	if log.Index <= f.machine.Position().Index {
		return applied{err: errors.New("the entry was applied before")}
	}
	entry, err := driver.DecodeEntry(log.Index, log.Data, f.node.opts.maxVersion())
	if err != nil {
		return applied{err: f.node.fatal.Set(fmt.Errorf("entry %d of the log cannot be read: %w", log.Index, err))}
	}
	entry.Unawaited = f.proposals.Load() == 0 // then nobody needs the results
	results, err := f.machine.Apply(entry)
	f.appliedTerm.Store(log.Term)
	f.node.waiters.Notify(entry.Batches)
	return applied{log.Term, results, err}
}

// StoreConfiguration runs when a change of members has committed, before any later entry is
// applied. It would have to exist even with nothing to do: without it, Raft does not count the
// change as applied (hashicorp/raft v1.7.3, fsm.go:111), and refuses to take a snapshot until a
// later entry is (snapshot.go:174).
func (f fsm) StoreConfiguration(index uint64, committed raft.Configuration) {
	f.node.members.NoteCommitted(index, committed)
	f.membersChanged()
}

// Snapshot does no work, because Raft applies nothing while it runs. Persist takes the checkpoint,
// which may therefore be newer than the snapshot's index. That is harmless, since Apply skips the
// entries that the machine already has.
func (f fsm) Snapshot() (raft.FSMSnapshot, error) { return f, f.node.fatal.Err() }

func (f fsm) Persist(sink raft.SnapshotSink) error {
	own, ok := sink.(*snapshot.Sink)
	if !ok {
		return fmt.Errorf("cannot write a checkpoint to a %T", sink)
	}
	return own.Fill(f.machine.Checkpoint) // Raft closes the sink
}

func (fsm) Release() {}

func (f fsm) Restore(source io.ReadCloser) error {
	if wrapper, ok := source.(raft.ReadCloserWrapper); ok {
		source = wrapper.WrappedReadCloser()
	}
	own, ok := source.(*snapshot.Reader)
	if !ok {
		return fmt.Errorf("cannot restore a checkpoint from a %T", source)
	}
	if err := f.install(own.Snapshot); err != nil {
		return f.node.fatal.Set(err) // the old state may be gone
	}
	return nil
}
