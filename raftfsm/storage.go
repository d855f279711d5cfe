package raftfsm

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/raftfsm/internal/logstore"
	"github.com/onceward/onceward/raftfsm/internal/members"
	"github.com/onceward/onceward/raftfsm/internal/peer"
	"github.com/onceward/onceward/raftfsm/internal/snapshot"
)

// Where Raft's files are in a node's directory.
const (
	logFile      = "raft.db"
	snapshotsDir = "snapshots"
)

// cachedEntries is enough to spare the leader reading back what it has just
// written. It is small because an entry can be 8 MiB.
const cachedEntries = 32

// storage is a member's Raft log, snapshots and records.
type storage struct {
	stable    *logstore.Store
	log       *raft.LogCache // over stable
	snapshots *snapshot.Store
	machine   *driver.Machine
	logger    *slog.Logger
}

// initialise makes an uninitialised node a member of the cluster in id.
func (n *node) initialise(id datadir.Identity) error {
	id.LogStore = string(cmp.Or(n.opts.LogStore, Pebble))
	if err := n.fatal.Run(func() error { return n.createStorage(id) }); err != nil {
		return err
	}
	if id.Mode == datadir.Restored {
		// Name no initial voters, so that the other nodes write no first entry of their own.
		// Without one they cannot stand for election until this node has sent them its records.
		id.Mode, id.InitialVoters = datadir.Cluster, nil
	}
	return n.dir.Save(id) // from here on the node is a member, even if it crashes
}

// createStorage lays out an uninitialised node's directory, starting afresh if an earlier attempt
// was cut short. Every initial voter writes the same first entry, so any of them can lead.
func (n *node) createStorage(id datadir.Identity) error {
	restored := id.Mode == datadir.Restored
	err := n.opts.Env.FS.RemoveAll(n.dir.Path(snapshotsDir))
	if err == nil && !restored {
		err = n.opts.Env.FS.RemoveAll(n.dir.Path(datadir.StateDir))
	}
	if err != nil {
		return err
	}
	s, err := n.openStorage(id, true, nil)
	if err != nil {
		return err
	}
	var voters raft.Configuration
	for _, name := range slices.Sorted(maps.Keys(id.InitialVoters)) {
		voters.Servers = append(voters.Servers, peer.Member{ID: id.InitialVoters[name], Name: name}.Voter())
	}
	if members.IsInitialVoter(id) {
		err = raft.BootstrapCluster(n.raftConfig(), s.log, s.stable, s.snapshots, nil, voters)
	}
	if err == nil && restored {
		err = s.snapshotRestored(voters)
	}
	return errors.Join(err, s.close())
}

// snapshotRestored turns restored records into a snapshot of the first term, so that the log
// carries on from their index. That index is past the first entry, which finishInstall then
// deletes. Every other node therefore needs the snapshot, which is how it gets the records.
func (s *storage) snapshotRestored(voters raft.Configuration) error {
	const firstTerm, firstIndex = 1, 1
	sink, err := s.snapshots.Create(raft.SnapshotVersionMax, max(s.machine.Position().Index, firstIndex+1), firstTerm, voters, firstIndex, nil)
	if err != nil {
		return err
	}
	_ = sink.(*snapshot.Sink).Fill(s.machine.Checkpoint) // Close returns its error
	return sink.Close()
}

// openStorage opens or creates the snapshots, the log and the state machine. If they are for a running
// replica, the machine has it take snapshots and scrub.
func (n *node) openStorage(id datadir.Identity, create bool, r *replica) (_ *storage, err error) {
	openLog := logstore.Open
	if create {
		openLog = logstore.Create
	}
	s := &storage{logger: n.opts.Logger}
	s.snapshots, err = snapshot.Open(n.opts.Env.FS, n.dir.Path(snapshotsDir), n.fatal)
	if err != nil {
		return nil, err
	}
	s.stable, err = openLog(n.logConfig(id, s.snapshots.Newest()))
	if err != nil {
		return nil, err
	}
	s.log, _ = raft.NewLogCache(cachedEntries, s.stable) // fails only for a size under 1
	cfg := driver.MachineConfig{
		Dir: n.dir.Path(datadir.StateDir), FS: n.opts.Env.FS, Create: create,
		Fatal: n.fatal, Logger: n.opts.Logger, Space: n.space,
	}
	if r != nil {
		cfg.OnReclaim, cfg.OnScrub = r.truncator.request, r.scrub
	}
	if id.Mode == datadir.Restored {
		cfg.Create, cfg.Restored = false, clock.Of(n.opts.Env.Clocks.Wall())
	}
	s.machine, err = driver.OpenMachine(cfg)
	if err != nil {
		return nil, errors.Join(err, s.stable.Close())
	}
	return s, nil
}

func (n *node) logConfig(id datadir.Identity, newest *snapshot.Snapshot) logstore.Config {
	cfg := logstore.Config{
		Path: n.dir.Path(logFile), NodeID: id.NodeID, Fatal: n.fatal, Meters: n.meters,
		Pebble: LogStore(id.LogStore) == Pebble, FS: n.opts.Env.FS, Logger: n.opts.Logger,
	}
	if newest != nil {
		cfg.SnapshotIndex = newest.Index
	}
	return cfg
}

// finishInstall completes the install of a snapshot that a crash cut short.
//
// We tell Raft not to restore a snapshot at start, since that would rewrite all the data each time.
// Raft then assumes that the state is as new as the newest snapshot (hashicorp/raft v1.7.3,
// api.go:645 and 678). That may be untrue, because a received snapshot is made durable before it is
// restored (raft.go:1905).
func (s *storage) finishInstall() error {
	newest := s.snapshots.Newest()
	if newest == nil {
		return nil
	}
	if s.machine.Position().Index < newest.Manifest.AppliedIndex {
		return s.install(newest)
	}
	return logstore.Align(s.log, newest.Index, newest.Term)
}

// install replaces the state with the snapshot's, and makes the log agree with it.
func (s *storage) install(snap *snapshot.Snapshot) error {
	if err := s.machine.Restore(snap.Checkpoint()); err != nil {
		return err
	}
	if has, want := s.machine.Position().Index, snap.Manifest.AppliedIndex; has < want {
		return fmt.Errorf("the snapshot in %s is damaged: it should have entry %d, and ends at %d", snap.Checkpoint(), want, has)
	}
	s.logger.Info("installed a snapshot", "index", snap.Index)
	return logstore.Align(s.log, snap.Index, snap.Term)
}

func (s *storage) close() error { return errors.Join(s.machine.Close(), s.stable.Close()) }
