package raftfsm

import (
	"time"
)

// stallTimeouts is for how many election timeouts a node's work may make no progress before the node
// counts as stalled. It is more than one, because an election costs callers about that much too.
const stallTimeouts = 3

// stalledFor returns the longest time for which any work that calls depend on has been waiting for
// the disk: an append to the log, an entry that is being applied, the lookups, or the clock.
func (r *replica) stalledFor() time.Duration {
	return max(r.stable.Stalled(), r.machine.Stalled(), r.node.clock.Stalled())
}

func (r *replica) isStalled() bool { return r.stalledFor() > stallTimeouts*r.node.opts.ElectionTimeout }
