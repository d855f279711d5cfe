package nemesis

import (
	"fmt"

	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// removeAndAdd removes a running node from the cluster, while its clients keep calling it, and then
// adds it again. If emptied is true, the node comes back with an empty directory.
func (s *injection) removeAndAdd(victim int, emptied bool) {
	node := s.nodes[victim]
	removed := s.change("remove "+node.Name, func() bool { return s.Observer.Remove(s.ctx, node) })
	s.begin("%s", node.Name) // The fault is in force only once the node has been removed.
	if !removed {
		return
	}
	cluster.Sleep(s.ctx, s.plan.lasts)
	s.wantProgress()
	if emptied {
		node.Wipe()()
	}
	s.change("add "+node.Name, func() bool { return s.Observer.Add(s.ctx, node) })
}

// change retries a change of members until the leader shows it, because other faults may cause the
// request to be refused or its answer to be lost. It records a stall if time runs out.
func (s *injection) change(what string, done func() bool) bool {
	if s.await(s.ctx, recoveryLimit, done) {
		return true
	}
	s.stalled(s.ctx, fmt.Sprintf("by %s the cluster would not %s", history.Seconds(s.now()), what))
	return false
}
