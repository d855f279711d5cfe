// Package trial is one run from end to end: a cluster, callers, faults, and the
// reading back. It records, and judges nothing.
package trial

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/faulthook"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/nemesis"
	"github.com/onceward/onceward/jepsen-lite/internal/workload"
)

const (
	// snapshotBytes is about a second of the workload's log. A node that was away
	// then catches up now by the log and now by a snapshot.
	snapshotBytes = 768 << 10

	hashInterval = time.Second
	endingLimit  = 30 * time.Second
)

// Config says what to run.
type Config struct {
	history.Setup
	Binary  string
	LogDir  string
	OnFault func(history.Fault)
}

// Run returns the history of a run. An error is the harness's own, or ctx's.
func Run(ctx context.Context, cfg Config) (_ *history.History, err error) {
	h := &history.History{Setup: cfg.Setup, Began: time.Now()}
	c, err := cluster.Start(cluster.Config{Binary: cfg.Binary, LogStores: logStores(cfg.Setup), SnapshotBytes: snapshotBytes, LogDir: cfg.LogDir})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Close(), ctx.Err()) }()
	observer, err := cluster.Observe(c, h.Began)
	if err != nil {
		return nil, err
	}
	defer func() { h.Terms = observer.Close() }()
	callers, err := workload.Start(c.Nodes, cfg.Seed, h.Began)
	if err != nil {
		return nil, err
	}

	stopHashing := hashMeanwhile(ctx, observer, h)
	n := &nemesis.Nemesis{Cluster: c, Observer: observer, Callers: callers, Began: h.Began, OnFault: cfg.OnFault}
	h.Faults, h.Stalls = n.Run(ctx, cfg.Setup)
	stopHashing()
	callers.Stop()
	h.Healed = time.Since(h.Began)

	ending, cancel := context.WithTimeout(ctx, endingLimit)
	defer cancel()
	callers.ReadBack(ending)
	callers.Close(h)
	if len(c.Exits()) == 0 { // or else there is a node to wait for in vain
		h.Hashes = append(h.Hashes, finalHashes(ending, observer, cfg.Nodes)...)
	}
	h.Exits, h.Installs, h.Crashes = c.Exits(), c.Logged("installed a snapshot"), c.Logged(faulthook.CrashMessage)
	return h, nil
}

// logStores returns each node's. With both, the seed says which the majority has.
func logStores(setup history.Setup) []string {
	stores := slices.Repeat([]string{setup.LogStore}, setup.Nodes)
	for i := range stores {
		if setup.LogStore == "both" {
			stores[i] = []string{"bolt", "pebble"}[(setup.Seed+uint64(i))%2]
		}
	}
	return stores
}

// hashMeanwhile samples the replicas during the run, since expiry or a snapshot
// may wipe out a difference before its end.
func hashMeanwhile(ctx context.Context, observer *cluster.Observer, h *history.History) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var hashing sync.WaitGroup
	hashing.Go(func() {
		for {
			_, before := observer.Leader()
			if !cluster.Sleep(ctx, hashInterval) {
				return
			}
			// The index is one that no node has passed when it is asked, and all soon will.
			_, now := observer.Leader()
			ahead := min(now.AppliedIndex-min(before.AppliedIndex, now.AppliedIndex), 400)/4 + 2
			for _, hash := range observer.Hashes(ctx, now.AppliedIndex+ahead, hashInterval) {
				h.Hashes = append(h.Hashes, history.Hash{StateHash: hash})
			}
		}
	})
	return func() { cancel(); hashing.Wait() }
}

// finalHashes waits until every node gives its hash at one index. The sweep
// moves that on for a while.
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
