// Package nemesis does the faults to a cluster, in episodes. An episode is one
// fault or several that overlap, and the next begins once the cluster is whole
// again and takes writes.
//
// The seed decides the faults, their lengths and their victims' roles. Which node
// leads, and all finer timing, is the machine's doing, so two runs of one seed
// are alike and not the same.
package nemesis

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

const (
	// These bound waits for what must happen. They are far longer than it takes,
	// so that a busy machine is not taken for a broken store.
	recoveryLimit = 45 * time.Second
	progressLimit = 15 * time.Second

	// A slow machine is given the time for this many writes.
	writesInARun, writesInAFault = 1000, 100

	calm = time.Second // between episodes; longer than a round of the nodes' clocks
)

// Callers is the workload, as far as faults concern it.
type Callers interface {
	LoseReplies() (undo func())
	Writes() (count int, latestSent history.Moment)
}

// Nemesis has the means to do faults, and the record of those that it has done.
type Nemesis struct {
	Cluster  *cluster.Cluster
	Observer *cluster.Observer
	Callers  Callers
	Began    time.Time
	OnFault  func(history.Fault) // if set, told of each as it comes into force

	mu     sync.Mutex
	faults []history.Fault
	stalls []string
}

// Run does episodes until the setup's duration has passed, and finishes the last.
// It returns the faults, and what did not make progress when it had to.
func (n *Nemesis) Run(ctx context.Context, setup history.Setup) (faults []history.Fault, stalls []string) {
	going := n.awaitRecovery(ctx, "the start")
	end := time.Now().Add(setup.Duration)
	for episode := range schedule(setup) {
		going = going && cluster.Sleep(ctx, calm)
		if !going || time.Now().After(end) {
			break
		}
		var doing sync.WaitGroup
		for _, p := range episode {
			doing.Go(func() { n.do(ctx, p, len(episode) == 1) })
		}
		doing.Wait()
		going = n.awaitRecovery(ctx, "the faults that ended at "+history.Seconds(n.now()))
	}
	if going {
		cluster.Sleep(ctx, time.Until(end)) // there are no faults to do
		n.awaitWrites(ctx, recoveryLimit, writesInARun)
	}
	slices.SortFunc(n.faults, func(a, b history.Fault) int { return cmp.Compare(a.Began, b.Began) })
	return n.faults, n.stalls
}

func (n *Nemesis) now() history.Moment { return time.Since(n.Began) }

// awaitRecovery waits until the cluster is whole and takes writes.
func (n *Nemesis) awaitRecovery(ctx context.Context, after string) bool {
	for _, node := range n.Cluster.Nodes {
		node.Revive() // if it ended by itself, that has been noted
	}
	whole := false
	n.await(ctx, recoveryLimit, func() bool {
		whole = n.Observer.Whole(ctx)
		return whole || len(n.Cluster.Exits()) > 0 // After an exit, the wait would be in vain.
	})
	if whole && n.awaitWrites(ctx, recoveryLimit, 0) {
		return true
	}
	lines := []string{"after " + after + ", the cluster did not become whole and take writes"}
	for _, node := range n.Cluster.Nodes {
		s := n.Observer.Status(node)
		lines = append(lines, fmt.Sprintf("%s: role %q, term %d, applied %d, problem %q", node.Name, s.Role, s.Term, s.AppliedIndex, s.Problem))
	}
	n.stalled(ctx, strings.Join(lines, "\n"))
	return false
}

// awaitWrites waits until a write that is yet to be sent has been acknowledged,
// and total of them in all.
func (n *Nemesis) awaitWrites(ctx context.Context, limit time.Duration, total int) bool {
	since := n.now()
	return n.await(ctx, limit, func() bool {
		count, latest := n.Callers.Writes()
		return latest > since && count >= total
	})
}

func (n *Nemesis) await(ctx context.Context, limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return cluster.Until(ctx, done)
}

func (n *Nemesis) stalled(ctx context.Context, text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if ctx.Err() == nil { // or else the run was interrupted
		n.stalls = append(n.stalls, text)
	}
}

func (n *Nemesis) do(ctx context.Context, p plan, alone bool) {
	if !cluster.Sleep(ctx, p.after) {
		return
	}
	s := newScene(ctx, n, p, alone)
	p.do(s)
	s.fault.Ended = n.now()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = append(n.faults, s.fault)
}
