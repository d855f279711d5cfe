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
	"github.com/onceward/onceward/raftfsm/internal/members"
	"github.com/onceward/onceward/raftfsm/internal/peer"
	"github.com/onceward/onceward/raftfsm/internal/transport"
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
	transport   *transport.Transport
	prober      *peer.Prober
	leaderLog   *leaderLog
	pipeline    *driver.Pipeline
	forwarder   *forwarder
	members     *members.Manager
	proposals   atomic.Int32  // entries whose results this node is waiting for
	appliedTerm atomic.Uint64 // of the last entry that this process has applied

	// The leader and the term that noteLeader last saw.
	lastLeader peer.Member
	lastTerm   uint64

	background sync.WaitGroup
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
func (n *node) startReplica(found []members.Contact) error {
	id := n.dir.Identity()
	r := &replica{node: n, cluster: id.ClusterID, self: peer.Member{ID: id.NodeID, Name: id.Name}}
	truncator := newTruncator(n.opts.SnapshotBytes)
	if err := n.fatal.Run(func() error { return r.startRaft(truncator, found) }); err != nil {
		return err
	}
	r.stopRaft = sync.OnceValue(r.raft.Shutdown) // only the first call's future waits
	r.leaderLog = &leaderLog{replica: r}
	r.prober = peer.NewProber(n.network, func() *peer.Probe {
		probe := r.leaderLog.nextProbe()
		probe.Gossip = n.members.Gossip()
		return probe
	})
	r.members = members.NewManager(n.members, members.ManagerConfig{
		Raft: r.raft, Transport: r.transport, Machine: r.machine, Prober: r.prober, MaxClockOffset: maxClockSkew / 2,
		Report: r.report, Await: r.await, OnReplies: r.leaderLog.raiseVersion,
	})
	r.pipeline = driver.NewPipeline(driver.PipelineConfig{
		Log: r.leaderLog, Machine: r.machine, Clock: n.clock, Fatal: n.fatal, Logger: n.opts.Logger, Meters: n.meters, Space: n.space,
		Writers: entriesInFlight, Readers: probesInFlight,
	})
	r.forwarder = newForwarder(r)
	n.network.ServeProbes(func(probe *peer.Probe, sentAfter time.Time) *peer.Report {
		_ = n.members.Learn(probe.Gossip) // an error has stopped the node
		r.followTime(probe, sentAfter)
		return r.report()
	})
	if !n.opts.keepToPeers {
		n.network.SetAssigned(r.members.Assigned)
	}
	r.background.Go(r.members.RunChanges)
	r.background.Go(func() { every(n.life, termInterval, r.raft.LeaderCh(), r.leaderLog.beginTerm) })
	r.background.Go(func() { every(n.life, maintenanceInterval, nil, r.maintain) })
	r.background.Go(func() { every(n.life, saveInterval, nil, n.members.Save) })
	r.background.Go(func() { truncator.run(n.life, r) })
	n.replica.Store(r)
	if n.fatal.Err() != nil {
		r.stopRaft() // halt may have looked too early to find the replica
	}
	return nil
}

func (r *replica) startRaft(truncator *truncator, found []members.Contact) (err error) {
	n := r.node
	r.storage, err = n.openStorage(n.dir.Identity(), false, truncator.request)
	if err != nil {
		return err
	}
	err = r.finishInstall()
	if err == nil {
		err = n.members.BeginRun(r.storedProgress(), found)
	}
	if err != nil {
		return errors.Join(err, r.storage.close())
	}
	cfg := n.raftConfig()
	r.transport = transport.New(n.life, transport.Config{
		Network: n.network, Self: r.self, Log: r.stable, ElectionTimeout: n.opts.ElectionTimeout,
		Fatal: n.fatal, Logger: n.opts.Logger, RaftLogger: cfg.Logger, Checkpoint: r.machine.Checkpoint,
	})
	r.stable.MayReturnEarly = r.transport.AwaitsSyncOf
	machine := &fsm{
		storage: r.storage, fatal: n.fatal, truncator: truncator,
		proposals: &r.proposals, appliedTerm: &r.appliedTerm, maxVersion: n.opts.maxVersion, onMembers: r.membersCommitted,
	}
	r.raft, err = r.newRaft(cfg, machine)
	if err != nil {
		return errors.Join(err, r.transport.Close(), r.storage.close())
	}
	r.transport.Attach(r.raft)
	return nil
}

// storedProgress returns the term and the last index that the node has on disk.
func (r *replica) storedProgress() *peer.Progress {
	// The key is Raft's own (hashicorp/raft v1.7.3, raft.go:28). A new log lacks it, and on any
	// other failure the log store stops the node and does not return.
	term, _ := r.stable.GetUint64([]byte("CurrentTerm"))
	index, _ := r.stable.LastIndex()
	if newest := r.snapshots.Newest(); newest != nil {
		index = max(index, newest.Index)
	}
	return &peer.Progress{Process: r.node.process, Term: term, Index: index}
}

// newRaft is [raft.NewRaft], which panics if the log does not follow on from the snapshot.
func (r *replica) newRaft(cfg *raft.Config, machine raft.FSM) (_ *raft.Raft, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%s is damaged: a part of its log, or the snapshot before it, is missing (%v); "+
				"empty the directory, and the node joins as a new member", r.node.dir.Path(""), p)
		}
	}()
	return raft.NewRaft(cfg, machine, r.log, r.stable, r.snapshots, r.transport)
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

// wait returns Raft's answer, or why the node has failed. A failure stops Raft at once,
// and what it had been asked may then never be answered.
func (r *replica) wait(answer raft.Future) error { return r.node.fatal.Run(answer.Error) }

// close runs once the node's life has ended. Raft may never answer what it was
// asked before its shutdown, so everything that asks it is stopped first.
func (r *replica) close() error {
	// Followers that wait for a snapshot keep a leader in office, and commit nothing.
	resign := time.AfterFunc(drainTimeout, r.transport.Resign)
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
	for reply := range r.members.Ask(ctx, r.members.Voters()) {
		if reply.Err == nil && reply.From != r.self && reply.Report.AppliedIndex >= heir.Report.GetAppliedIndex() {
			heir = reply
		}
	}
	if heir.Report == nil {
		return
	}
	server := heir.From.Voter()
	if err := r.wait(r.raft.LeadershipTransferToServer(server.ID, server.Address)); err != nil {
		r.node.opts.Logger.Warn("could not hand leadership over", "to", heir.From.Name, "error", err)
		return
	}
	// The heir may need this node's vote, which is still on its way.
	ctx, cancel = context.WithTimeout(context.Background(), r.node.opts.ElectionTimeout)
	defer cancel()
	every(ctx, time.Millisecond, nil, func() {
		if leader := r.members.Leader(); leader != (peer.Member{}) && leader != r.self {
			r.node.opts.Logger.Info("handed leadership over", "to", leader.Name)
			cancel()
		}
	})
}
