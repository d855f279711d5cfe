package state

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/wire"
)

// Entry is one entry of the log. It holds requests and not outcomes: every replica decides the
// operations for itself, and all come to the same results.
type Entry struct {
	Index uint64

	// Version raises the store's version of the rules to this, before anything else happens. The
	// batches are decided by the store's version, which may be higher already.
	Version rules.Version

	// First is set on the first entry of a leader's term, and on the first since an embedded store
	// was opened. The time since the previous entry is recorded as a downtime; see
	// [Machine.WasDown].
	First bool

	// Resume ends the pause of a restored store.
	Resume bool

	// Stamp advances the store's clock to this time, before the sweep and the batches.
	Stamp clock.Time

	// Sweep is how many expired records to delete at most, before the batches run.
	Sweep int

	// Tasks are done after the sweep, and before the batches.
	Tasks []*wire.Task

	// Actor is that of the tasks, and of the operations that name none.
	Actor string

	// Batches holds the validated operations of each call. The limit on the size of answers applies
	// to each batch separately.
	Batches [][]api.Op

	// NoSpace refuses each operation that would create a record. The leader decides this and logs
	// it, because every replica must refuse the same operations, however full its own disk is.
	NoSpace bool

	// Spared exempts from NoSpace each namespace that has under so many thousandths of all bytes.
	Spared int

	// Unawaited says that no caller on this node waits for the results, so Apply need not build
	// them. It is not logged, and changes no decision.
	Unawaited bool

	// encodedBytes is the size of the buffer that the entry was decoded from, if it was. Any one of its
	// results keeps all of that in memory.
	encodedBytes int
}

// Encode returns the entry as the bytes of a [wire.Entry]. The index is left out, because the log
// supplies it.
func (e Entry) Encode() []byte {
	return wire.EncodeEntry(&wire.Entry{
		Version: uint32(max(e.Version, rules.Version1)), Stamp: int64(e.Stamp), Sweep: uint32(e.Sweep),
		NoSpace: e.NoSpace, First: e.First, Resume: e.Resume, Tasks: e.Tasks, Actor: e.Actor, Spared: uint32(e.Spared),
	}, e.Batches)
}

// DecodeEntry fails on any version, field or operation that it does not know. A replica that
// skipped such a part would silently diverge from the others. The entry shares the memory of data.
func DecodeEntry(index uint64, data []byte, supported rules.Version) (Entry, error) {
	var encoded wire.Entry
	if err := encoded.UnmarshalVTUnsafe(data); err != nil {
		return Entry{}, err
	}
	version := rules.Version(encoded.Version)
	if version < rules.Version1 || version > supported {
		return Entry{}, fmt.Errorf("it has version %d, and this release reads %d to %d; use a newer onceward",
			version, rules.Version1, supported)
	}
	if len(encoded.ProtoReflect().GetUnknown()) > 0 {
		return Entry{}, errors.New("it has an unknown field")
	}
	for _, task := range encoded.Tasks {
		if _, known := wire.Task_Kind_name[int32(task.Kind)]; !known || task.Kind == 0 || len(task.ProtoReflect().GetUnknown()) > 0 {
			return Entry{}, errors.New("it has an unknown task")
		}
	}
	entry := Entry{
		Index: index, Version: version, Stamp: clock.Time(encoded.Stamp), Sweep: int(encoded.Sweep),
		NoSpace: encoded.NoSpace, First: encoded.First, Resume: encoded.Resume, encodedBytes: len(data),
		Tasks: encoded.Tasks, Actor: encoded.Actor, Spared: int(encoded.Spared),
	}
	for _, batch := range encoded.Batches {
		requests, err := wire.DecodeBatchInPlace(batch)
		if err != nil {
			return Entry{}, err
		}
		ops := make([]api.Op, len(requests))
		for i, request := range requests {
			if request.Err != nil {
				return Entry{}, errors.New(request.Err.Detail)
			}
			ops[i] = request.Op
		}
		entry.Batches = append(entry.Batches, ops)
	}
	return entry, nil
}
