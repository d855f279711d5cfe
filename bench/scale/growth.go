//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench/internal/checked"
	"github.com/onceward/onceward/bench/internal/load"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/harness/launch"
)

const (
	cycleRuns = 3

	// cycleTTL is short, so that the sweep has as much to do as the cycles.
	cycleTTL = 2 * time.Second
)

// size holds the figures that were measured at one number of keys.
type size struct {
	Keys uint64 `json:"keys"`

	MarksPerSecond   float64   `json:"marks_per_second"` // while filling from the previous size
	ReplaysPerSecond float64   `json:"replays_per_second"`
	FreshRuns        []float64 `json:"fresh_cycle_runs"` // cycles a second, with nothing to sweep
	CycleRuns        []float64 `json:"cycle_runs"`       // the same, while as many records expire

	Disk             diskUse  `json:"disk_bytes"` // one follower's, after the fill
	StateBytesPerKey float64  `json:"state_bytes_per_key"`
	BytesPerKey      float64  `json:"bytes_per_key"`
	PeakMemory       []uint64 `json:"peak_memory_bytes"` // of each node, since the cluster began

	ReadyAfterKill float64 `json:"ready_after_sigkill_seconds"`
	ReadyAfterTerm float64 `json:"ready_after_sigterm_seconds"`

	CyclesAfterKill float64 `json:"cycles_per_second_after_sigkill"`
}

// growth is a cluster that is being filled.
type growth struct {
	*experiment
	cluster *launch.Cluster
	store   *api.Store
	records *checked.Records
	filled  uint64
	cycled  atomic.Uint64 // how many records the fresh cycles have added to those
	peaks   []uint64      // each node's peak memory; the kernel's figure starts afresh with each process
}

func (e *experiment) measureGrowth(ctx context.Context) (sizes []size, err error) {
	err = e.withCluster(ctx, nil, func(cluster *launch.Cluster, store *api.Store) error {
		g := &growth{experiment: e, cluster: cluster, store: store, peaks: make([]uint64, len(cluster.Nodes))}
		g.records = g.newRecords(longTTL)
		for _, keys := range e.sizes {
			s := size{Keys: keys}
			// The restarts come straight after the cycles, when a node has the most to recover.
			for _, step := range []func(context.Context, *size) error{g.fill, g.diskUsage, g.settle, g.replays, g.cycles, g.restarts} {
				if err := step(ctx, &s); err != nil {
					return fmt.Errorf("at %d keys: %w", keys, err)
				}
			}
			sizes = append(sizes, s)
		}
		return nil
	})
	return sizes, err
}

func (g *growth) newRecords(ttl time.Duration) *checked.Records {
	return checked.New(g.store, namespace, ttl).WithEmptyResults(g.emptyResults)
}

func (g *growth) fill(ctx context.Context, s *size) error {
	g.logf("filling to %s keys", whole(s.Keys))
	began := time.Now()
	said := began
	err := g.records.Fill(ctx, g.filled, s.Keys, func(marked uint64) {
		if time.Since(said) >= 10*time.Second {
			said = time.Now()
			g.logf("  %s keys, at %s marks a second", whole(g.filled+marked), whole(float64(marked)/said.Sub(began).Seconds()))
		}
	})
	s.MarksPerSecond, g.filled = float64(s.Keys-g.filled)/time.Since(began).Seconds(), s.Keys
	return err
}

// diskUsage stops a follower to measure its disk use, and then starts it again. A running node has some
// of its state only in memory, and may have compactions half done.
func (g *growth) diskUsage(ctx context.Context, s *size) error {
	followers, err := g.followers(ctx)
	if err != nil {
		return err
	}
	node := followers[0]
	if err := node.Stop(); err != nil {
		return err
	}
	if s.Disk, err = measureDisk(node.Dir); err != nil {
		return err
	}
	keys := float64(s.Keys + g.cycled.Load())
	s.StateBytesPerKey, s.BytesPerKey = float64(s.Disk.State)/keys, float64(s.Disk.total())/keys
	_, err = g.timeStart(ctx, node)
	return err
}

// followers returns the nodes that can be stopped without causing an election, or else the only
// node. It first waits for every node to catch up, and notes their peak memory, which a restart loses.
func (g *growth) followers(ctx context.Context) ([]*launch.Node, error) {
	for _, node := range g.cluster.Nodes {
		if err := g.cluster.AwaitReady(ctx, node); err != nil {
			return nil, err
		}
	}
	leader, err := g.cluster.Leader(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(g.cluster.Nodes), func(n *launch.Node) bool { return n == leader && !g.standalone }), g.notePeaks()
}

func (g *growth) closedLoop(ctx context.Context, unit string, task load.Task) (perSecond float64, err error) {
	m, err := load.Run(ctx, load.Config{Callers: callers, Warmup: g.sample / 5, Duration: g.sample}, task)
	if err == nil {
		g.logf("  %s %s a second", whole(m.PerSecond), unit)
	}
	return m.PerSecond, err
}

// settle waits until the nodes are idle. A node that has just started scans its keys, and after a fill
// it has compactions to finish.
func (g *growth) settle(ctx context.Context, _ *size) error {
	const idle = 0.2 // of a processor
	began := time.Now()
	for before := -1.0; backoff.Sleep(ctx, time.Second); {
		busy, err := busySeconds(g.cluster.Nodes)
		if err != nil || busy-before < idle {
			g.logf("  idle after %.0f s", time.Since(began).Seconds())
			return err
		}
		before = busy
	}
	return ctx.Err()
}

// replays claims old keys again, after taking the nodes' files out of the kernel's cache. Otherwise
// the figure would depend on how much memory the machine has to spare.
func (g *growth) replays(ctx context.Context, s *size) (err error) {
	for _, node := range g.cluster.Nodes {
		if err := evict(node.Dir); err != nil {
			return err
		}
	}
	s.ReplaysPerSecond, err = g.closedLoop(ctx, "replays", func(ctx context.Context, _ uint64) error {
		return g.records.Replay(ctx, rand.Uint64N(s.Keys))
	})
	return err
}

func (g *growth) cycles(ctx context.Context, s *size) (err error) {
	s.FreshRuns, s.CycleRuns = make([]float64, cycleRuns), make([]float64, cycleRuns)
	for i := 0; i < cycleRuns && err == nil; i++ {
		kept := g.newRecords(longTTL)
		s.FreshRuns[i], err = g.closedLoop(ctx, "cycles", func(ctx context.Context, n uint64) error {
			g.cycled.Add(1)
			return kept.Cycle(ctx, n)
		})
	}
	for i := 0; i < cycleRuns && err == nil; i++ {
		s.CycleRuns[i], err = g.closedLoop(ctx, "cycles", g.newRecords(cycleTTL).Cycle)
	}
	return err
}

func median(runs []float64) float64 { return slices.Sorted(slices.Values(runs))[len(runs)/2] }

// restarts times the restart of one follower after SIGKILL, and of the other after SIGTERM.
func (g *growth) restarts(ctx context.Context, s *size) error {
	followers, err := g.followers(ctx)
	if err != nil {
		return err
	}
	followers[0].Kill()
	if s.ReadyAfterKill, err = g.timeStart(ctx, followers[0]); err != nil {
		return err
	}
	if s.CyclesAfterKill, err = g.closedLoop(ctx, "cycles", g.newRecords(cycleTTL).Cycle); err != nil {
		return err
	}
	other := followers[len(followers)-1]
	if err := errors.Join(g.notePeaks(), other.Stop()); err != nil {
		return err
	}
	if s.ReadyAfterTerm, err = g.timeStart(ctx, other); err != nil {
		return err
	}
	err = g.notePeaks() // the restarts may have set new peaks
	s.PeakMemory = slices.Clone(g.peaks)
	return err
}

func (g *growth) timeStart(ctx context.Context, node *launch.Node) (seconds float64, err error) {
	began := time.Now()
	if err := node.Start(); err != nil {
		return 0, err
	}
	err = g.cluster.AwaitReady(ctx, node)
	return time.Since(began).Seconds(), err
}

func (g *growth) notePeaks() error {
	for i, node := range g.cluster.Nodes {
		peak, err := peakMemory(node.PID())
		if err != nil {
			return fmt.Errorf("memory of %s: %w", node.Name, err)
		}
		g.peaks[i] = max(g.peaks[i], peak)
	}
	return nil
}
