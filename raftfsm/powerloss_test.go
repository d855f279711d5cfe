package raftfsm

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/proto/clock"
)

// These do to a node's storage what Raft does, in its order.

func (b *bareNode) fsm() fsm { return fsm{&replica{storage: b.storage, node: b.node}} }

func (b *bareNode) appendUpTo(index, term uint64) {
	var entries []*raft.Log
	for last, _ := b.log.LastIndex(); last < index; last++ {
		entries = append(entries, &raft.Log{Index: last + 1, Term: term, Type: raft.LogNoop})
	}
	must(b.t, b.log.StoreLogs(entries))
}

// applyUpTo applies a mark for each index, the same on every node.
func (b *bareNode) applyUpTo(index uint64) state {
	for i := b.machine.Position().Index + 1; i <= index; i++ {
		key := fmt.Sprint("k", i)
		mark := api.Mark{Namespace: "n", Key: key, Step: key, Attempt: key, TTL: time.Hour, Result: bytes.Repeat([]byte(key), 500)}
		_, err := b.machine.Apply(driver.Entry{Index: i, Stamp: clock.Time(i), Batches: [][]api.Op{{mark}}})
		must(b.t, err)
	}
	reached, err := b.state()
	must(b.t, err)
	return reached
}

func (b *bareNode) takeSnapshot(term uint64) {
	sink, err := b.snapshots.Create(raft.SnapshotVersionMax, b.machine.Position().Index, term, raft.Configuration{}, 0, nil)
	must(b.t, err)
	must(b.t, b.fsm().Persist(sink))
	must(b.t, sink.Close())
}

func (b *bareNode) openSnapshot() (*raft.SnapshotMeta, io.ReadCloser) {
	list, err := b.snapshots.List()
	must(b.t, err)
	meta, source, err := b.snapshots.Open(list[0].ID)
	must(b.t, err)
	return meta, source
}

func (b *bareNode) receiveSnapshot(from *bareNode) {
	meta, source := from.openSnapshot()
	defer source.Close()
	sink, err := b.snapshots.Create(meta.Version, meta.Index, meta.Term, meta.Configuration, meta.ConfigurationIndex, nil)
	must(b.t, err)
	_, err = io.Copy(sink, source)
	must(b.t, err)
	must(b.t, sink.Close())
}

func (b *bareNode) restoreSnapshot() {
	_, source := b.openSnapshot()
	defer source.Close()
	must(b.t, b.fsm().Restore(source))
}

// dropSyncs drops those of the paths that match, after the first few.
func (b *bareNode) dropSyncs(pattern string, spared int) {
	drops := func(path string) bool {
		match, _ := filepath.Match(pattern, strings.TrimPrefix(path, b.node.dir.Path("")+"/"))
		if match {
			spared--
		}
		return match && spared < 0
	}
	b.steps.Between(func() { b.steps.Drops = drops })
}

// newLaggard returns a node with a snapshot at 10 and a log up to 20.
func newLaggard(t *testing.T) (*bareNode, change) {
	b := newBareNode(t)
	b.appendUpTo(20, 1)
	c := change{from: b.applyUpTo(10), logged: 20}
	b.takeSnapshot(1)
	return b, c
}

// newInstall returns a follower that lags, and a leader of a later term with a snapshot for it.
func newInstall(t *testing.T) (follower, leader *bareNode, c change) {
	follower, c = newLaggard(t)
	leader = newBareNode(t)
	c.to = leader.applyUpTo(40)
	leader.takeSnapshot(2)
	return follower, leader, c
}

func TestAPowerLossAtAnyStepOfAnInstallLeavesTheOldStateOrTheNew(t *testing.T) {
	t.Parallel()
	follower, leader, c := newInstall(t)
	outages := follower.outagesDuring(anyLoss, func() {
		follower.receiveSnapshot(leader)
		follower.restoreSnapshot()
	})
	must(t, follower.recoverFrom(outages, c))
}

func TestAPowerLossAtAnyStepOfFinishingAnInstallLeavesTheNewState(t *testing.T) {
	t.Parallel()
	follower, leader, c := newInstall(t)
	received := follower.outagesDuring(totalLoss, func() { follower.receiveSnapshot(leader) })
	follower.mount(received[len(received)-1].files)
	outages := follower.outagesDuring(anyLoss, func() {
		must(t, follower.open())
		must(t, follower.finishInstall())
	})
	c.from = c.to // there is no way back
	must(t, follower.recoverFrom(outages, c))
}

// A process that is killed between renaming a snapshot and syncing its name
// leaves the next one a snapshot that it can see, and that is not yet durable.
func TestAnInstallFinishedAfterAKillSurvivesAPowerLoss(t *testing.T) {
	t.Parallel()
	follower, leader, c := newInstall(t)
	follower.dropSyncs(snapshotsDir, 1)
	follower.receiveSnapshot(leader)
	must(t, follower.stop())
	follower.mount(follower.disk.Copy())
	outages := follower.outagesDuring(totalLoss, func() {
		must(t, follower.open())
		must(t, follower.finishInstall())
	})
	must(t, follower.recoverFrom(outages, c))
}

func TestAPowerLossAtAnyStepOfTakingASnapshotLosesNoEntry(t *testing.T) {
	t.Parallel()
	b, c := newLaggard(t)
	c.to = b.applyUpTo(18)
	outages := b.outagesDuring(anyLoss, func() {
		b.takeSnapshot(1)
		must(t, b.log.DeleteRange(1, 16))
	})
	must(t, b.recoverFrom(outages, c))
}

func TestAnInstallThatMissesASyncIsCaught(t *testing.T) {
	t.Parallel()
	for name, dropped := range map[string]struct {
		pattern string
		spared  int
	}{
		"received tables":            {pattern: "snapshots/*/db/*.sst"},
		"received manifest":          {pattern: "snapshots/*/db/MANIFEST-*"},
		"names of received files":    {pattern: "snapshots/*/db"},
		"description":                {pattern: "snapshots/*/meta.tmp"},
		"name of the description":    {pattern: "snapshots/*", spared: 1},
		"name of the snapshot":       {pattern: "snapshots", spared: 1},
		"new generation's manifest":  {pattern: "state/db-000002/MANIFEST-*"},
		"new generation's directory": {pattern: "state/db-000002"},
		"marker":                     {pattern: "state", spared: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			follower, leader, c := newInstall(t)
			follower.dropSyncs(dropped.pattern, dropped.spared)
			outages := follower.outagesDuring(totalLoss, func() {
				follower.receiveSnapshot(leader)
				follower.restoreSnapshot()
			})
			slices.Reverse(outages) // the harm shows late
			err := follower.recoverFrom(outages, c)
			if err == nil {
				t.Fatal("no loss of power did any harm")
			}
			t.Log(err)
		})
	}
}
