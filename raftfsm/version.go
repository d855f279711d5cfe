package raftfsm

import (
	"math"

	"github.com/onceward/onceward/internal/machine"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// The versions of entries, and of the peer protocol, that this release speaks.
//
// The rules run on every replica, so a node that skipped what it did not know
// would diverge without a sound. The leader therefore writes the highest version
// that every member supports, which lets a release be rolled in one node at a
// time, and a node stops at an entry that it cannot read in full.
const (
	minVersion = machine.MinVersion
	maxVersion = machine.Version
)

// commonVersion returns the highest version that all members are known to support.
func commonVersion(members []peer.Member, supported map[peer.Member]uint32) uint32 {
	common := uint32(math.MaxUint32)
	for _, member := range members {
		common = min(common, supported[member])
	}
	return max(common, minVersion)
}
