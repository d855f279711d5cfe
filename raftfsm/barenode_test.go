package raftfsm

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/testing/crashfs"
)

// bareNode is a node's storage, with no Raft running on it. Its state and its
// snapshots are in memory, and its log, which Bolt syncs, on the real disk.
type bareNode struct {
	*storage
	t    *testing.T
	node *node
	disk *crashfs.Disk
}

func newBareNode(t *testing.T) *bareNode {
	dir, err := datadir.Open(env.System(), t.TempDir(), datadir.Cluster)
	must(t, err)
	b := &bareNode{t: t, node: &node{dir: dir}}
	t.Cleanup(func() { must(t, errors.Join(b.stop(), dir.Close())) })
	b.mount(vfs.NewCrashableMem())
	b.storage, err = b.node.openStorage(b.node.dir.Identity(), true, nil)
	must(t, err)
	return b
}

func (b *bareNode) mount(files *vfs.MemFS) {
	b.disk = crashfs.New(files)
	b.node.fatal, b.node.opts = disk.NewFatal(), Options{fs: b.disk, Logger: slog.New(slog.DiscardHandler)}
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

func (b *bareNode) readLog() []byte {
	log, err := os.ReadFile(b.node.dir.Path(logFile))
	must(b.t, err)
	return log
}

var (
	anyLoss   = []crashfs.Kept{crashfs.Nothing, crashfs.NewestName, 30, 70, crashfs.Everything}
	totalLoss = []crashfs.Kept{crashfs.Nothing}
)

// outage is what a loss of power has left of a node.
type outage struct {
	when     string
	files    *vfs.MemFS
	log      []byte
	returned bool // the work that it interrupted had been reported done
}

// reboot gives the node, which must be stopped, what o has left.
func (b *bareNode) reboot(o outage) {
	must(b.t, os.WriteFile(b.node.dir.Path(logFile), o.log, 0o600))
	must(b.t, os.RemoveAll(b.node.dir.Path(logFile+".highwater"))) // that of a later log
	b.mount(o.files)
}

// outagesDuring runs work, stops the node, and returns each different thing
// that a loss before one of the steps, or after the last, would have left.
func (b *bareNode) outagesDuring(kinds []crashfs.Kept, work func()) (outages []outage) {
	var (
		rng   = rand.New(rand.NewPCG(1, 2))
		log   = b.readLog()
		seen  = map[string]bool{}
		steps int
	)
	lose := func(when string, returned bool) {
		steps++
		for _, kept := range kinds {
			files := b.disk.AfterLoss(kept, rng)
			if key := fmt.Sprint(digest(files, "/"), sha256.Sum256(log), returned); !seen[key] {
				seen[key] = true
				outages = append(outages, outage{fmt.Sprintf("%s that kept %s", when, kept), files, log, returned})
			}
		}
	}
	// The log is read only between its transactions, on the goroutine that makes them.
	loseWithLog := func(when string, returned bool) {
		b.disk.Between(func() { log = b.readLog(); lose(when, returned) })
	}
	b.node.opts.beforeLogWrite = func() { loseWithLog("before an append to the log", false) }
	if b.storage != nil {
		b.stable.BeforeWrite = b.node.opts.beforeLogWrite
	}
	b.disk.Before(func(step crashfs.Step) { lose("before "+step.String(), false) })
	work()
	b.disk.Before(nil)
	loseWithLog("at the end", true)
	must(b.t, b.stop())
	b.t.Logf("losses at %d steps leave %d different disks", steps, len(outages))
	return outages
}

// digest covers the names and contents of all that is under path.
func digest(files *vfs.MemFS, path string) string {
	sum := sha256.New()
	if info, _ := files.Stat(path); info.IsDir() {
		names, _ := files.List(path)
		for _, name := range slices.Sorted(slices.Values(names)) {
			fmt.Fprintln(sum, name, digest(files, files.PathJoin(path, name)))
		}
	} else if f, err := files.Open(path); err == nil {
		defer f.Close()
		_, _ = io.Copy(sum, f)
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
		b.reboot(o)
		err := b.open()
		if err == nil {
			s := *b // a failed machine may block the check for good, and b moves on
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
