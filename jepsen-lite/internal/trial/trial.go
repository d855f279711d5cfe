// Package trial performs one run: it starts a cluster and the workload, injects faults, reads every
// key back, and has package check judge the history.
package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/testing/faulthook"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/nemesis"
	"github.com/onceward/onceward/jepsen-lite/internal/workload"
)

const (
	// snapshotBytes is about a second of one team's log, so that a node which was away
	// sometimes catches up from the log, and sometimes needs a snapshot.
	snapshotBytes = 768 << 10

	hashInterval = time.Second
	endingLimit  = 30 * time.Second
)

// Run performs a run on the cluster that newCluster returns, prints its faults to out, and returns its
// history. An error means that the harness failed or ctx ended. A failure of the store is recorded
// in the history instead.
func (o Order) Run(ctx context.Context, out io.Writer, newCluster func(cluster.Config) (*cluster.Cluster, error)) (_ *history.History, err error) {
	h := &history.History{Setup: o.Setup, Began: time.Now()}
	c, err := newCluster(cluster.Config{Seed: o.Seed, LogStores: logStores(o.Setup), SnapshotBytes: snapshotBytes * int64(o.Teams), LogDir: o.Out})
	if err == nil {
		err = c.Start()
	}
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Close(), ctx.Err()) }()
	observer, err := cluster.Observe(c, h.Began)
	if err != nil {
		return nil, err
	}
	defer func() { h.Terms = observer.Close() }()
	callers, err := workload.Start(c, o.Setup, h.Began)
	if err != nil {
		return nil, err
	}

	stopHashing := sampleHashes(ctx, c, observer, h)
	n := &nemesis.Nemesis{Cluster: c, Observer: observer, Callers: callers, Began: h.Began}
	if !o.Quiet {
		n.OnFault = func(f history.Fault) {
			fmt.Fprintf(out, "%9.1fs  %-10s  %s: %s\n", f.Began.Seconds(), f.Kind, f.Variant, f.Detail)
		}
	}
	h.Faults, h.Stalls = n.Run(ctx, o.Setup)
	stopHashing()
	callers.Stop()
	h.Healed = time.Since(h.Began)

	ending, cancel := context.WithTimeout(ctx, endingLimit)
	defer cancel()
	callers.ReadBack(ending)
	callers.Close(h)
	if len(c.Exits()) == 0 { // A node that has exited would never give its hash.
		h.Hashes = append(h.Hashes, finalHashes(ending, observer, o.Nodes)...)
	}
	h.Exits, h.Installs, h.Crashes = c.Exits(), c.Logged("installed a snapshot"), c.Logged(faulthook.CrashMessage)
	return h, nil
}

// logStores returns the log store of each node. With "both" they alternate, and the seed decides
// which one the majority has.
func logStores(setup history.Setup) []string {
	stores := slices.Repeat([]string{setup.LogStore}, setup.Nodes)
	for i := range stores {
		if setup.LogStore == "both" {
			stores[i] = []string{"bolt", "pebble"}[(setup.Seed+uint64(i))%2]
		}
	}
	return stores
}

// sampleHashes collects the nodes' state hashes during the run, because an expiry or a snapshot
// could erase a difference between them before the end.
func sampleHashes(ctx context.Context, c *cluster.Cluster, observer *cluster.Observer, h *history.History) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var hashing sync.WaitGroup
	hashing.Go(func() {
		for {
			c.AwaitActive()
			_, before := observer.Leader()
			if !backoff.Sleep(ctx, hashInterval) {
				return
			}
			// Ask for an index a little ahead of the leader's, which no node has passed yet but all
			// soon will.
			_, now := observer.Leader()
			ahead := min(now.AppliedIndex-min(before.AppliedIndex, now.AppliedIndex), 400)/4 + 2
			for _, hash := range observer.Hashes(ctx, now.AppliedIndex+ahead, hashInterval) {
				h.Hashes = append(h.Hashes, history.Hash{StateHash: hash})
			}
		}
	})
	return func() { cancel(); hashing.Wait() }
}

// finalHashes asks until every node gives its hash at the same index. That may take several tries,
// because the sweep of expired records goes on writing to the log for a while.
func finalHashes(ctx context.Context, observer *cluster.Observer, nodes int) (final []history.Hash) {
	var hashes []api.StateHash
	cluster.Until(ctx, func() bool {
		_, leader := observer.Leader()
		hashes = observer.Hashes(ctx, leader.AppliedIndex, endingLimit/10)
		differs := func(hash api.StateHash) bool { return hash.Index != hashes[0].Index }
		return len(hashes) == nodes && !slices.ContainsFunc(hashes, differs)
	})
	for _, hash := range hashes {
		final = append(final, history.Hash{StateHash: hash, Final: true})
	}
	return final
}
