package snapshot

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
)

const idPrefix = "snapshot-"

// Sink is a snapshot that is being built. It is filled either by [Sink.Fill], with a checkpoint of
// this node's state, or by [Sink.Write], with a stream from the leader.
type Sink struct {
	store *Store
	id    string
	meta  *Meta

	stream    *io.PipeWriter // made by the first Write
	unpacking sync.WaitGroup
	err       error // why the snapshot is not complete; nil once it has been filled
}

// Create implements [raft.SnapshotStore]. The sink is a [*Sink].
func (s *Store) Create(
	_ raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	sink := &Sink{
		store: s,
		id:    fmt.Sprintf("%s%020d-%08x", idPrefix, index, rand.Uint32()),
		meta:  &Meta{Index: index, Term: term, Configuration: raft.EncodeConfiguration(members), ConfigurationIndex: membersIndex},
		err:   errors.New("the snapshot is empty"),
	}
	return sink, s.stopOn(disk.MkdirAll(s.fs, sink.temp()))
}

// Retake replaces a damaged snapshot with a new checkpoint under the same index and
// term. It fails if the checkpoint has applied less than the old one had. See [Sink.Fill].
func (s *Snapshot) Retake(checkpoint func(dir string) (uint64, error)) error {
	meta := s.raftMeta()
	created, err := s.store.Create(meta.Version, meta.Index, meta.Term, meta.Configuration, meta.ConfigurationIndex, nil)
	if err != nil {
		return err
	}
	sink := created.(*Sink)
	if err := sink.Fill(checkpoint); err == nil && sink.meta.Manifest.AppliedIndex < s.Manifest.AppliedIndex {
		sink.err = errors.New("the state is older than the snapshot")
	}
	return sink.Close()
}

// ID implements [raft.SnapshotSink].
func (s *Sink) ID() string { return s.id }

func (s *Sink) temp() string { return s.store.fs.PathJoin(s.store.dir, s.id+disk.TempSuffix) }

func (s *Sink) checkpoint() string { return s.store.fs.PathJoin(s.temp(), checkpointDir) }

// Fill fills the snapshot by calling checkpoint, which must durably create a checkpoint of the state
// in dir, and return the index that it has applied. If Fill fails, so does [Sink.Close].
func (s *Sink) Fill(checkpoint func(dir string) (uint64, error)) error {
	applied, err := checkpoint(s.checkpoint())
	if err != nil {
		s.err = err
		return err
	}
	manifest, err := describe(s.store.fs, s.checkpoint(), applied)
	s.meta.Manifest, s.err = manifest, s.store.stopOn(err)
	return s.err
}

// Write takes the next bytes of a stream that a [Reader] produced.
func (s *Sink) Write(p []byte) (int, error) {
	if s.stream == nil {
		var r *io.PipeReader
		r, s.stream = io.Pipe()
		s.unpacking.Go(func() {
			s.meta.Manifest, s.err = s.store.unpack(r, s.checkpoint())
			r.CloseWithError(s.err)
		})
	}
	return s.stream.Write(p)
}

// Close makes the snapshot the store's newest if it is complete, and otherwise discards it. It must
// be called only once.
func (s *Sink) Close() error {
	s.endStream()
	if s.err == nil {
		s.err = s.store.commit(s.temp(), s.id, s.meta)
	}
	if s.err != nil {
		return errors.Join(s.err, s.Cancel())
	}
	return nil
}

// Cancel implements [raft.SnapshotSink].
func (s *Sink) Cancel() error {
	s.endStream()
	return s.store.fs.RemoveAll(s.temp())
}

func (s *Sink) endStream() {
	if s.stream != nil {
		_ = s.stream.Close()
		s.unpacking.Wait()
	}
}
