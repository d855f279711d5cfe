package nemesis

import (
	"fmt"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// removeAndAdd removes a running node from the cluster, while its clients keep calling it, and then
// adds it again. If emptied is true, the node comes back with an empty directory.
func (in *injection) removeAndAdd(victim int, emptied bool) {
	node := in.nodes[victim]
	removed := in.change("remove "+node.Name, func() bool { return in.Observer.Remove(in.ctx, node) })
	in.begin("%s", node.Name) // The fault is in force only once the node has been removed.
	if !removed {
		return
	}
	backoff.Sleep(in.ctx, in.plan.lasts)
	in.wantProgress()
	if emptied {
		node.Wipe()() // Restart it at once.
	}
	in.change("add "+node.Name, func() bool { return in.Observer.Add(in.ctx, node) })
}

// change retries a change of members until the leader shows it, because other faults may cause the
// request to be refused or its answer to be lost. It records a stall if time runs out.
func (in *injection) change(what string, done func() bool) bool {
	if in.await(in.ctx, recoveryLimit, done) {
		return true
	}
	in.stalled(in.ctx, fmt.Sprintf("by %s the cluster would not %s", history.Seconds(in.now()), what))
	return false
}
