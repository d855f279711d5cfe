package raftfsm

import (
	"errors"
	"fmt"
	"math"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/clock"
	"github.com/onceward/onceward/internal/machine"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// The versions of entries, and of the peer protocol, that this release speaks.
//
// The rules run on every replica, so a node that skipped what it did not know
// would diverge without a sound. The leader therefore writes the highest version
// that every member supports, which lets a release be rolled in one node at a
// time, and a node stops at an entry that it cannot read in full.
const (
	minVersion = 1
	maxVersion = 1
)

// commonVersion returns the highest version that all members are known to support.
func commonVersion(members []peer.Member, supported map[peer.Member]uint32) uint32 {
	common := uint32(math.MaxUint32)
	for _, member := range members {
		common = min(common, supported[member])
	}
	return max(common, minVersion)
}

func encodeEntry(entry machine.Entry, version uint32) ([]byte, error) {
	encoded := wire.Entry{Version: version, Stamp: int64(entry.Stamp), Sweep: uint32(entry.Sweep)}
	for _, ops := range entry.Batches {
		encoded.Batches = append(encoded.Batches, wire.EncodeBatch(ops))
	}
	return encoded.MarshalVT()
}

func decodeEntry(index uint64, data []byte, supported uint32) (machine.Entry, error) {
	var encoded wire.Entry
	if err := encoded.UnmarshalVT(data); err != nil {
		return machine.Entry{}, err
	}
	if encoded.Version < minVersion || encoded.Version > supported {
		return machine.Entry{}, fmt.Errorf("it has version %d, and this release reads %d to %d; use a newer onceward",
			encoded.Version, minVersion, supported)
	}
	if len(encoded.ProtoReflect().GetUnknown()) > 0 {
		return machine.Entry{}, errors.New("it has an unknown field")
	}
	entry := machine.Entry{Index: index, Stamp: clock.Time(encoded.Stamp), Sweep: int(encoded.Sweep)}
	for _, batch := range encoded.Batches {
		requests, err := wire.DecodeBatch(batch)
		if err != nil {
			return machine.Entry{}, err
		}
		ops := make([]api.Op, len(requests))
		for i, request := range requests {
			if request.Err != nil {
				return machine.Entry{}, errors.New(request.Err.Detail)
			}
			ops[i] = request.Op
		}
		entry.Batches = append(entry.Batches, ops)
	}
	return entry, nil
}
