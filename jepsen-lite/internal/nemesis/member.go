package nemesis

import (
	"fmt"

	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// removeAndAdd takes a running node out of the cluster, where its callers keep asking
// it, and then admits it again: as it was, or as a new node with an empty directory.
//
// Other faults may refuse a change, or lose its answer, so each is asked for until the
// leader shows it.
func (s *scene) removeAndAdd(victim int, emptied bool) {
	node := s.cast[victim]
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

func (s *scene) change(what string, done func() bool) bool {
	if s.await(s.ctx, recoveryLimit, done) {
		return true
	}
	s.stalled(s.ctx, fmt.Sprintf("by %s the cluster would not %s", history.Seconds(s.now()), what))
	return false
}
