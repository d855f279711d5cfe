package rules

import "github.com/onceward/onceward/api"

// Version numbers the rules, and with them the format of the log and of the state.
//
// A store's version is part of its state. Only an entry raises it, so every replica
// changes over at the same point in the log.
type Version uint32

// The versions.
const (
	Version1 Version = 1

	// Version2 adds reopen, reconciling takeovers, the times that a takeover carries
	// over, the pause of a restored store, and the list of downtimes.
	Version2 Version = 2

	// Latest is the newest version that this release has.
	Latest = Version2
)

// Needs returns the oldest version that has all of ops.
func Needs(ops []api.Op) Version {
	for _, op := range ops {
		switch op := op.(type) {
		case api.Reopen:
			return Version2
		case api.Claim:
			if op.Reconcile {
				return Version2
			}
		}
	}
	return Version1
}
