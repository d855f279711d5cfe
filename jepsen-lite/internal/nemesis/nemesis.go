// Package nemesis injects faults into a cluster, in episodes. An episode is one fault, or several
// that overlap. The next begins only when every node is back and the cluster accepts writes.
//
// The seed decides the faults, their lengths and the roles of their victims. It does not decide
// which node leads, or any finer timing, so two runs of one seed are similar but not identical.
package nemesis

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

const (
	// These limit the waits for something that must happen. They are far longer than it normally
	// takes, so that a busy machine is not mistaken for a broken store.
	recoveryLimit = 45 * time.Second
	progressLimit = 15 * time.Second

	// A run, and a fault that should not stop writes, are extended until this many writes have been
	// acknowledged, so that a slow machine still tests enough.
	writesInARun, writesInAFault = 1000, 100

	// episodeGap is the pause between episodes. It gives the nodes time to compare their clocks.
	episodeGap = time.Second
)

// Callers is what the nemesis needs from the workload.
type Callers interface {
	LoseReplies() (undo func())
	WriteOnce(timeout time.Duration)
	Writes() (count int, latestSent history.Moment)
}

// Nemesis injects faults into a cluster, and records them.
type Nemesis struct {
	Cluster  *cluster.Cluster
	Observer *cluster.Observer
	Callers  Callers
	Began    time.Time
	OnFault  func(history.Fault) // if set, it is called as each fault takes effect

	mu     sync.Mutex
	faults []history.Fault
	stalls []string
}

// Run starts episodes until the setup's duration has passed, and finishes the last one. It returns
// the faults, and a message for each time that the cluster failed to make progress.
func (n *Nemesis) Run(ctx context.Context, setup history.Setup) (faults []history.Fault, stalls []string) {
	going := n.awaitRecovery(ctx, "the start")
	end := n.now() + setup.Duration
	for episode := range schedule(setup) {
		going = going && backoff.Sleep(ctx, episodeGap)
		if !going || history.Active(n.faults, n.now()) > end {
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
		backoff.Sleep(ctx, end-history.Active(n.faults, n.now())) // A run without faults still lasts its full duration.
		n.awaitWrites(ctx, recoveryLimit, writesInARun)
	}
	slices.SortFunc(n.faults, func(a, b history.Fault) int { return cmp.Compare(a.Began, b.Began) })
	return n.faults, n.stalls
}

func (n *Nemesis) now() history.Moment { return time.Since(n.Began) }

// awaitRecovery waits until every node is back and the cluster accepts writes. If that does not
// happen in time, it records a stall and returns false.
func (n *Nemesis) awaitRecovery(ctx context.Context, after string) bool {
	for _, node := range n.Cluster.Nodes {
		node.Revive() // If the node exited by itself, the cluster has already recorded that.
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

// awaitWrites waits until a write that was sent after this call has been acknowledged, and the run
// has had at least total acknowledged writes.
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
	if ctx.Err() == nil { // An interrupted run is not a stall.
		n.stalls = append(n.stalls, text)
	}
}

func (n *Nemesis) do(ctx context.Context, p plan, alone bool) {
	if !backoff.Sleep(ctx, p.after) {
		return
	}
	in := newInjection(ctx, n, p, alone)
	p.do(in)
	in.fault.Ended = n.now()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = append(n.faults, in.fault)
}
