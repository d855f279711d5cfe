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

	// Version2 adds reopen, takeovers with Reconcile, the stored InDoubtSince and
	// QuietSince, the pause of a restored store, the list of downtimes, the history,
	// erasure, the policies of namespaces, and traceparents, which an entry of version 1 leaves out.
	Version2 Version = 2

	// Latest is the newest version that this release has.
	Latest = Version2
)

// RequiredVersion returns the oldest version of the rules that knows all of ops. A call is kept out
// of the log until the cluster has that version, because an older node could not apply it.
func RequiredVersion(ops []api.Op) Version {
	for _, op := range ops {
		switch op := op.(type) {
		case api.Reopen, api.Redact:
			return Version2
		case api.Claim:
			if op.Reconcile {
				return Version2
			}
		}
	}
	return Version1
}
