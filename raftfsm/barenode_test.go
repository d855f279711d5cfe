package raftfsm

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// bareNode is a node's storage on a simulated disk, with no Raft running on it.
type bareNode struct {
	*storage
	t     *testing.T
	node  *node
	disk  *sim.Disk
	steps *testkit.Steps
}

func newBareNode(t *testing.T) *bareNode {
	b := &bareNode{t: t, node: new(node)}
	b.mount(sim.NewDisk())
	dir, err := datadir.Open(b.node.opts.Env, "/data", datadir.Cluster)
	must(t, err)
	b.node.dir = dir
	t.Cleanup(func() { must(t, b.stop()) })
	b.storage, err = b.node.openStorage(dir.Identity(), true, nil)
	must(t, err)
	return b
}

// mount gives the node, which must be stopped, another disk.
func (b *bareNode) mount(files *sim.Disk) {
	b.disk, b.steps = files, new(testkit.Steps)
	files.Before(b.steps.Hook)
	b.node.fatal, b.node.opts = disk.NewFatal(), Options{Env: env.System(), Logger: slog.New(slog.DiscardHandler)}
	b.node.opts.Env.FS, b.node.opts.Env.Lock = files, files.Lock
}

func (b *bareNode) open() (err error) {
	b.storage, err = b.node.openStorage(b.node.dir.Identity(), false, nil)
	return err
}

func (b *bareNode) stop() error {
	s := b.storage
	if b.storage = nil; s == nil {
		return nil
	}
	return b.node.fatal.Close(s.close)
}

var (
	anyLoss   = []sim.Kept{sim.Nothing, sim.NewestName, 30, 70, sim.Everything}
	totalLoss = []sim.Kept{sim.Nothing}
)

// outage is what a loss of power has left of a node.
type outage struct {
	when     string
	files    *sim.Disk
	returned bool // the work that it interrupted had been reported done
}

// outagesDuring runs work, stops the node, and returns each different thing
// that a loss before one of the steps, or after the last, would have left.
func (b *bareNode) outagesDuring(kinds []sim.Kept, work func()) (outages []outage) {
	var (
		rng   = rand.New(rand.NewPCG(1, 2))
		seen  = map[string]bool{}
		steps int
	)
	lose := func(when string, returned bool) {
		steps++
		for _, kept := range kinds {
			files := b.disk.AfterLoss(kept, rng)
			if key := fmt.Sprint(digest(files, "/"), returned); !seen[key] {
				seen[key] = true
				outages = append(outages, outage{fmt.Sprintf("%s that kept %s", when, kept), files, returned})
			}
		}
	}
	b.steps.Between(func() {
		b.steps.Before = func(op errorfs.Op) { lose(fmt.Sprintf("before step %d, on %s,", steps, op.Path), false) }
	})
	work()
	b.steps.Between(func() { b.steps.Before = nil; lose("at the end", true) })
	must(b.t, b.stop())
	b.t.Logf("losses at %d steps leave %d different disks", steps, len(outages))
	return outages
}

// digest covers the names and contents of all that is under path.
func digest(files *sim.Disk, path string) string {
	sum := sha256.New()
	names, _ := files.List(path)
	for _, name := range names {
		fmt.Fprintln(sum, name, digest(files, files.PathJoin(path, name)))
	}
	data, _ := disk.ReadFile(files, path)
	sum.Write(data)
	if files.PathBase(path) == logFile { // Bolt's stand-in keeps no bytes
		log, _ := files.OpenBolt(raftboltdb.Options{Path: path, BoltOptions: new(bbolt.Options)})
		first, _ := log.FirstIndex()
		last, _ := log.LastIndex()
		fmt.Fprintln(sum, first, last)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// change is the move of a node from one snapshot to the next.
type change struct {
	from, to state
	logged   uint64 // the last index in its log beforehand
}

// state is what the entries up to an index make.
type state struct {
	index uint64
	hash  string
}

func (b *bareNode) state() (state, error) {
	hash, err := b.machine.Hash(b.t.Context(), 0)
	return state{hash.Index, hash.Hash}, err
}

// recoverFrom starts the node on each outage, until one leaves it unsound.
func (b *bareNode) recoverFrom(outages []outage, c change) error {
	for _, o := range outages {
		b.mount(o.files)
		err := b.open()
		if err == nil {
			s := &bareNode{storage: b.storage, t: b.t} // a failed machine may block the check for good, and b moves on
			err = b.node.fatal.Run(func() error { return s.checkStart(o, c) })
		}
		if err = cmp.Or(err, b.stop()); err != nil {
			return fmt.Errorf("after a loss %s: %w", o.when, err)
		}
	}
	return nil
}

func (b *bareNode) checkStart(o outage, c change) error {
	found := b.machine.Position().Index
	if err := b.finishInstall(); err != nil {
		return err
	}
	got, err := b.state()
	newest := b.snapshots.Newest()
	switch {
	case err != nil:
		return err
	case got != c.from && got != c.to:
		return fmt.Errorf("the state, %v, is neither the old nor the new", got)
	case newest == nil || newest.Index != c.to.index && (o.returned || newest.Index != c.from.index):
		return errors.New("the snapshot is lost")
	case got.index < newest.Index:
		return fmt.Errorf("the state is at %d, under a snapshot of %d", got.index, newest.Index)
	case o.returned && found != c.to.index:
		return errors.New("the new state was not durable, and had to be restored")
	}
	if err := b.checkLog(newest.Index, newest.Term, max(c.logged, got.index)); err != nil {
		return err
	}

	// Another node may need the snapshot, so it has to be whole in itself.
	if err := b.machine.Restore(newest.Checkpoint()); err != nil {
		return err
	}
	if got, err = b.state(); err == nil && (got.index != newest.Index || got != c.from && got != c.to) {
		return fmt.Errorf("the snapshot of %d holds the state %v", newest.Index, got)
	}
	return err
}

// checkLog wants a log with no gap, that passes through the snapshot's entry.
func (b *bareNode) checkLog(index, term, wantLast uint64) error {
	first, _ := b.log.FirstIndex()
	last, _ := b.log.LastIndex()
	if first > index || last < wantLast {
		return fmt.Errorf("the log has %d to %d, and needs %d to %d", first, last, index, wantLast)
	}
	for i := first; i <= last; i++ {
		var entry raft.Log
		if err := b.log.GetLog(i, &entry); err != nil {
			return fmt.Errorf("entry %d: %w", i, err)
		} else if i == index && entry.Term != term {
			return fmt.Errorf("entry %d has the term %d, and the snapshot %d", i, entry.Term, term)
		}
	}
	return nil
}
