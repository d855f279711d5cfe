package raftfsm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

const (
	// With two in flight, one entry is gathered and synced here while the one
	// before is with the followers. Likewise for the probes of lookups.
	entriesInFlight = 2
	probesInFlight  = 2

	entriesPerAppend = 16 // few, because each is a batch

	// A leader that is closed waits this long for its entries to commit. It then takes
	// an election timeout to step down, and Close gives up on the two after 30 s.
	drainTimeout = 5 * time.Second
)

// replica is a node that has joined its cluster: Raft, and all that runs on it.
type replica struct {
	*storage
	node        *node
	cluster     string
	self        peer.Member
	raft        *raft.Raft
	stopRaft    func() raft.Future
	transport   *transport
	prober      *peer.Prober
	leaderLog   *leaderLog
	pipeline    *driver.Pipeline
	forwarder   *forwarder
	roster      roster
	laggards    laggards
	proposals   atomic.Int32  // entries whose results this node is waiting for
	appliedTerm atomic.Uint64 // of the last entry that this process has applied

	alterations chan func() // of the members
	background  sync.WaitGroup
}

func (n *node) raftConfig() *raft.Config {
	cfg := raft.DefaultConfig()
	cfg.LocalID = raft.ServerID(n.dir.Identity().NodeID)
	cfg.Logger = raftLogger(n.opts.Logger)
	cfg.HeartbeatTimeout = n.opts.ElectionTimeout
	cfg.ElectionTimeout = n.opts.ElectionTimeout
	cfg.LeaderLeaseTimeout = n.opts.ElectionTimeout // the longest allowed
	cfg.MaxAppendEntries = entriesPerAppend
	cfg.NoSnapshotRestoreOnStart = true    // see finishInstall
	cfg.SnapshotThreshold = math.MaxUint64 // see truncator
	cfg.ShutdownOnRemove = false
	cfg.NoLegacyTelemetry = true
	return cfg
}

// startReplica starts Raft, unless the peers that were met show the directory to be an old copy.
func (n *node) startReplica(met []meeting) error {
	id := n.dir.Identity()
	r := &replica{node: n, cluster: id.ClusterID, self: peer.Member{ID: id.NodeID, Name: id.Name}, alterations: make(chan func())}
	truncator := newTruncator(n.opts.SnapshotBytes, &r.laggards)
	if err := n.fatal.Run(func() error { return r.startRaft(truncator, met) }); err != nil {
		return err
	}
	r.stopRaft = sync.OnceValue(r.raft.Shutdown) // only the first call's future waits
	r.leaderLog = &leaderLog{replica: r}
	r.prober = peer.NewProber(n.network, func() *peer.Probe {
		probe := r.leaderLog.nextProbe()
		_, probe.Seen = n.memory.public()
		return probe
	})
	r.pipeline = driver.NewPipeline(driver.PipelineConfig{
		Log: r.leaderLog, Machine: r.machine, Clock: n.clock, Fatal: n.fatal, Logger: n.opts.Logger, Meters: n.meters, Space: n.space,
		Writers: entriesInFlight, Readers: probesInFlight,
	})
	r.forwarder = newForwarder(r)
	n.network.ServeProbes(func(probe *peer.Probe, sentAfter time.Time) *peer.Report {
		_ = n.learn(probe.Seen) // an error has stopped the node
		r.followTime(probe, sentAfter)
		return r.report()
	})
	if !n.opts.keepToPeers {
		n.network.SetAssigned(r.assigned)
	}
	r.background.Go(r.runAlterations)

	r.background.Go(func() { every(n.life, termInterval, r.raft.LeaderCh(), r.leaderLog.beginTerm) })
	r.background.Go(func() { every(n.life, rosterInterval, nil, r.tendMembers) })
	r.background.Go(func() { every(n.life, saveInterval, nil, n.saveMemory) })
	r.background.Go(func() { truncator.run(n.life, r) })
	n.replica.Store(r)
	if n.fatal.Err() != nil {
		r.stopRaft() // halt may have looked too early to find the replica
	}
	return nil
}

func (r *replica) startRaft(truncator *truncator, met []meeting) (err error) {
	n := r.node
	if r.storage, err = n.openStorage(n.dir.Identity(), false, truncator.request); err != nil {
		return err
	}
	if err = r.finishInstall(); err == nil {
		err = r.noteStart(met)
	}
	if err != nil {
		return errors.Join(err, r.storage.close())
	}
	cfg, streams := n.raftConfig(), newRaftStreams(n.network, r.self)
	vetter := &vetter{life: n.life, streams: streams, fatal: n.fatal, logger: n.opts.Logger, checkpoint: r.machine.Checkpoint}
	r.transport = newTransport(newTCPTransport(streams, cfg.Logger), n.opts.ElectionTimeout, r.stable, &r.laggards, vetter)
	r.stable.MayReturnEarly = r.transport.awaitsSyncOf
	machine := &fsm{
		storage: r.storage, fatal: n.fatal, truncator: truncator,
		proposals: &r.proposals, appliedTerm: &r.appliedTerm, maxVersion: n.opts.maxVersion, onMembers: r.membersCommitted,
	}
	if r.raft, err = r.newRaft(cfg, machine, r.transport); err != nil {
		return errors.Join(err, r.transport.Close(), r.storage.close())
	}
	r.transport.raft.Store(r.raft)
	return nil
}

// newRaft is [raft.NewRaft], which panics if the log does not follow on from the snapshot.
func (r *replica) newRaft(cfg *raft.Config, machine raft.FSM, transport raft.Transport) (_ *raft.Raft, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%s is damaged: a part of its log, or the snapshot before it, is missing (%v); "+
				"empty the directory, and the node joins as a new member", r.node.dir.Path(""), p)
		}
	}()
	return raft.NewRaft(cfg, machine, r.log, r.stable, r.snapshots, transport)
}

// report answers a probe. The machine has a snapshot's records before the log has taken
// it in, and may be ahead of it after a restart, so the one that is behind counts.
// The term and the index are thus never ahead of what the log has synced.
func (r *replica) report() *peer.Report {
	reading := r.node.clock.Read()
	report := &peer.Report{
		Term:         r.raft.CurrentTerm(),
		Wall:         int64(reading.Wall),
		AppliedIndex: min(r.machine.Position().Index, r.raft.AppliedIndex()),
		MaxVersion:   uint32(r.node.opts.maxVersion),
		NoSpace:      r.node.space.Read().Low,
		Process:      r.node.process,
	}
	if reading.Measured {
		report.Time = int64(reading.Now)
	} else {
		report.Guess = int64(reading.Now)
	}
	return report
}

// membersCommitted runs when a change of members has committed, before any later entry is applied.
func (r *replica) membersCommitted(index uint64, members raft.Configuration) {
	r.node.memory.noteCommitted(index, members)
	r.membersChanged()
}

// membersChanged also runs with each roster, since a snapshot or a peer can bring the news too.
func (r *replica) membersChanged() {
	if newest := r.snapshots.Newest(); newest != nil {
		r.node.memory.noteCommitted(newest.ConfigurationIndex, raft.DecodeConfiguration(newest.Configuration))
	}
	if r.node.replica.Load() != nil { // Raft may apply an entry before it has been stored in r
		r.node.network.Expel()
		r.node.memory.noteMembers(r.members())
	}
}

// wait returns Raft's answer, or why the node has failed. A failure stops Raft at once,
// and what it had been asked may then never be answered.
func (r *replica) wait(answer raft.Future) error { return r.node.fatal.Run(answer.Error) }

// close runs once the node's life has ended. Raft may never answer what it was
// asked before its shutdown, so everything that asks it is stopped first.
func (r *replica) close() error {
	// Followers that wait for a snapshot keep a leader in office, and commit nothing.
	resign := time.AfterFunc(drainTimeout, func() { r.transport.resigned.Store(true) })
	r.background.Wait()
	r.pipeline.Close()
	resign.Stop()
	r.handOver()
	r.forwarder.close()

	stopped := r.stopRaft()
	r.node.network.Close() // frees the goroutines that Raft is waiting for
	err := stopped.Error()
	r.prober.Close()
	return errors.Join(err, r.storage.close())
}

// handOver passes leadership to the voter that is furthest along, so that the
// others need not wait out an election timeout.
func (r *replica) handOver() {
	if r.raft.State() != raft.Leader {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), r.node.opts.ElectionTimeout)
	defer cancel()
	var heir peer.Reply
	for reply := range r.ask(ctx, r.voters()) {
		if reply.Err == nil && reply.From != r.self && reply.Report.AppliedIndex >= heir.Report.GetAppliedIndex() {
			heir = reply
		}
	}
	if heir.Report == nil {
		return
	}
	server := voter(heir.From)
	if err := r.wait(r.raft.LeadershipTransferToServer(server.ID, server.Address)); err != nil {
		r.node.opts.Logger.Warn("could not hand leadership over", "to", heir.From.Name, "error", err)
		return
	}
	// The heir may need this node's vote, which is still on its way.
	ctx, cancel = context.WithTimeout(context.Background(), r.node.opts.ElectionTimeout)
	defer cancel()
	every(ctx, time.Millisecond, nil, func() {
		if leader := r.leader(); leader != (peer.Member{}) && leader != r.self {
			r.node.opts.Logger.Info("handed leadership over", "to", leader.Name)
			cancel()
		}
	})
}
