package state

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/wire"
)

// Entry is one step of the log.
type Entry struct {
	Index uint64

	// Version raises the store's to it, before anything else happens. The store's
	// version, and not the entry's, says which rules decide the batches.
	Version rules.Version

	// First marks the first entry of a leader's term, or since a standalone store was
	// opened. The time since the entry before it is kept as a downtime.
	First bool

	// Resume ends the pause of a restored store.
	Resume bool

	// Stamp moves the clock forward to it, before the sweep and the batches.
	Stamp clock.Time

	// Sweep is the most expired records to delete, before the batches run.
	Sweep int

	// Batches hold prepared operations. Each is one call, and has a limit of
	// its own on the size of its answers.
	Batches [][]api.Op

	// NoSpace refuses each operation that would create a record. It is logged,
	// since every replica must refuse the same ones, whatever its own disk has.
	NoSpace bool

	// Unawaited says that nobody here waits for the results, so none are made.
	// It is not logged, and changes no decision.
	Unawaited bool
}

// Encode returns the entry as a [wire.Entry], which leaves out its index.
func (e Entry) Encode() []byte {
	return wire.EncodeEntry(&wire.Entry{
		Version: uint32(max(e.Version, rules.Version1)), Stamp: int64(e.Stamp), Sweep: uint32(e.Sweep),
		NoSpace: e.NoSpace, First: e.First, Resume: e.Resume,
	}, e.Batches)
}

// DecodeEntry reads an entry in full, or not at all: a replica that skipped what
// it did not know would diverge without a sound.
func DecodeEntry(index uint64, data []byte, supported rules.Version) (Entry, error) {
	var encoded wire.Entry
	if err := encoded.UnmarshalVT(data); err != nil {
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
	entry := Entry{
		Index: index, Version: version, Stamp: clock.Time(encoded.Stamp), Sweep: int(encoded.Sweep),
		NoSpace: encoded.NoSpace, First: encoded.First, Resume: encoded.Resume,
	}
	for _, batch := range encoded.Batches {
		requests, err := wire.DecodeBatch(batch)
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
