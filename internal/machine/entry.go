package machine

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/clock"
	"github.com/onceward/onceward/internal/wire"
)

// The oldest and the newest version of an entry that this release applies.
const (
	MinVersion = 1
	Version    = 1
)

// Entry is one step of the log.
type Entry struct {
	Index uint64

	// Stamp moves the clock forward to it, before anything else happens.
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
func (e Entry) Encode(version uint32) []byte {
	return wire.EncodeEntry(&wire.Entry{Version: version, Stamp: int64(e.Stamp), Sweep: uint32(e.Sweep), NoSpace: e.NoSpace}, e.Batches)
}

// DecodeEntry reads an entry in full, or not at all: a replica that skipped what
// it did not know would diverge without a sound.
func DecodeEntry(index uint64, data []byte, supported uint32) (Entry, error) {
	var encoded wire.Entry
	if err := encoded.UnmarshalVT(data); err != nil {
		return Entry{}, err
	}
	if encoded.Version < MinVersion || encoded.Version > supported {
		return Entry{}, fmt.Errorf("it has version %d, and this release reads %d to %d; use a newer onceward",
			encoded.Version, MinVersion, supported)
	}
	if len(encoded.ProtoReflect().GetUnknown()) > 0 {
		return Entry{}, errors.New("it has an unknown field")
	}
	entry := Entry{Index: index, Stamp: clock.Time(encoded.Stamp), Sweep: int(encoded.Sweep), NoSpace: encoded.NoSpace}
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
