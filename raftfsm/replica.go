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
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/raftfsm/internal/members"
	"github.com/onceward/onceward/raftfsm/internal/peer"
	"github.com/onceward/onceward/raftfsm/internal/transport"
)

const (
	// With two entries in flight, the leader gathers and syncs one while the followers work on the
	// one before. The probes that confirm lookups overlap in the same way.
	entriesInFlight = 2
	probesInFlight  = 2

	// More entries are in flight if the followers are far away. They must be fewer than an append can
	// carry, or the transport would take a follower that keeps up for one that is behind.
	farEntriesInFlight = transport.EntriesPerAppend - 4

	// A leader that is closing waits this long for its entries to commit, and then takes an
	// election timeout to step down. Together these must stay under the 30 s that Close allows.
	drainTimeout = 5 * time.Second
)

// replica is the part of a node that exists once it has joined a cluster: Raft, and everything that
// depends on Raft.
type replica struct {
	*storage
	node        *node
	cluster     string
	self        peer.Member
	raft        *raft.Raft
	stopRaft    func() raft.Future
	transport   *transport.Transport
	truncator   *truncator
	prober      *peer.Prober
	leaderLog   *leaderLog
	pipeline    *driver.Pipeline
	leaderSide  *leaderSide
	forwarder   *forwarder
	members     *members.Manager
	proposals   atomic.Int32  // how many entries this node has proposed and is waiting for
	appliedTerm atomic.Uint64 // the term of the last entry that this process has applied

	toldMu sync.Mutex
	told   told // by the latest probe that this process has sent or accepted

	background sync.WaitGroup
}

func (n *node) raftConfig() *raft.Config {
	cfg := raft.DefaultConfig()
	cfg.LocalID = raft.ServerID(n.dir.Identity().NodeID)
	cfg.Logger = raftLogger(n.opts.Logger)
	cfg.HeartbeatTimeout = n.opts.ElectionTimeout
	cfg.ElectionTimeout = n.opts.ElectionTimeout
	cfg.LeaderLeaseTimeout = n.opts.ElectionTimeout // the longest that Raft allows
	cfg.MaxAppendEntries = transport.EntriesPerAppend
	cfg.NoSnapshotRestoreOnStart = true    // see finishInstall
	cfg.SnapshotThreshold = math.MaxUint64 // see truncator
	cfg.ShutdownOnRemove = false           // a removed node may be added again
	cfg.NoLegacyTelemetry = true
	return cfg
}

// startReplica starts Raft and the background jobs, unless the peers that were found show the
// directory to be an old copy.
func (n *node) startReplica(found []members.Contact) error {
	id := n.dir.Identity()
	r := &replica{node: n, cluster: id.ClusterID, self: peer.Member{ID: id.NodeID, Name: id.Name}}
	r.truncator = &truncator{limit: n.opts.SnapshotBytes, wanted: make(chan struct{}, 1)}
	if err := n.fatal.Run(func() error { return r.startRaft(found) }); err != nil {
		return err
	}
	// Only the future from the first Shutdown waits for Raft to stop (hashicorp/raft v1.7.3,
	// api.go:1024), so every caller gets that one.
	r.stopRaft = sync.OnceValue(r.raft.Shutdown)
	r.leaderLog = &leaderLog{replica: r}
	r.prober = peer.NewProber(n.network, func() *peer.Probe {
		probe := r.leaderLog.nextProbe()
		probe.Gossip = n.members.Gossip()
		return probe
	})
	r.members = members.NewManager(n.members, members.ManagerConfig{
		Raft: r.raft, Transport: r.transport, Machine: r.machine, Prober: r.prober,
		Report: r.report, Await: r.await, OnReplies: r.leaderLog.raiseVersion,
	})
	r.pipeline = driver.NewPipeline(driver.PipelineConfig{
		StoreID: r.cluster, Log: r.leaderLog, Machine: r.machine, Clock: n.clock, Fatal: n.fatal, Logger: n.opts.Logger, Meters: n.meters, Space: n.space,
		Writers: entriesInFlight, FarWriters: farEntriesInFlight, Readers: probesInFlight, Trailing: minTrailing, Scrubbed: r.scrubbed,
	})
	r.leaderSide = &leaderSide{r.pipeline, r}
	r.forwarder = newForwarder(r)
	n.network.ServeProbes(func(probe *peer.Probe, sentAfter time.Time) *peer.Report {
		_ = n.members.Learn(probe.Gossip) // on an error, Learn has already stopped the node
		r.followTime(probe, sentAfter)
		return r.report()
	})
	n.network.SetAssigned(r.members.Assigned)
	n.heard.Store(new(time.Now()))
	r.background.Go(func() { backoff.Every(n.life, watchInterval, nil, (&leaderWatch{replica: r}).check) })
	r.background.Go(r.members.RunChanges)
	r.background.Go(func() { backoff.Every(n.life, termInterval, r.raft.LeaderCh(), r.leaderLog.beginTerm) })
	r.background.Go(func() { backoff.Every(n.life, maintenanceInterval, nil, r.maintain) })
	r.background.Go(func() { backoff.Every(n.life, saveInterval, nil, n.members.Save) })
	r.background.Go(func() { r.truncator.run(n.life, r) })
	n.replica.Store(r)
	if n.fatal.Err() != nil {
		r.stopRaft() // halt may have run before the replica was stored, and missed it
	}
	return nil
}

func (r *replica) startRaft(found []members.Contact) (err error) {
	n := r.node
	r.storage, err = n.openStorage(n.dir.Identity(), false, r)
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
		Streams: transport.NewStreams(n.network, r.self), Log: r.stable, ElectionTimeout: n.opts.ElectionTimeout,
		Fatal: n.fatal, Logger: n.opts.Logger, RaftLogger: cfg.Logger, Checkpoint: r.machine.Checkpoint, Stalled: r.isStalled,
	})
	r.stable.MayReturnEarly = r.transport.AwaitsSyncOf
	r.raft, err = r.newRaft(cfg)
	if err != nil {
		return errors.Join(err, r.transport.Close(), r.storage.close())
	}
	r.transport.Attach(r.raft)
	return nil
}

// storedProgress returns the term and the last index that the node has on disk.
func (r *replica) storedProgress() *peer.Progress {
	// The key is Raft's own (hashicorp/raft v1.7.3, raft.go:27). A new log lacks it, and on any
	// other failure the log store stops the node and does not return.
	term, _ := r.stable.GetUint64([]byte("CurrentTerm"))
	index, _ := r.stable.LastIndex()
	if newest := r.snapshots.Newest(); newest != nil {
		index = max(index, newest.Index)
	}
	return &peer.Progress{Process: r.node.process, Term: term, Index: index}
}

// newRaft is [raft.NewRaft] with an error in place of a panic. The library panics if the log does
// not follow on from the snapshot (hashicorp/raft v1.7.3, api.go:603).
func (r *replica) newRaft(cfg *raft.Config) (_ *raft.Raft, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%s is damaged: a part of its log, or the snapshot before it, is missing (%v); "+
				"empty the directory, and the node joins as a new member", r.node.dir.Path(""), p)
		}
	}()
	return raft.NewRaft(cfg, fsm{r}, r.log, r.stable, r.snapshots, r.node.members.Canvass(r.transport))
}

// appliedIndex returns the last entry that this node has both synced and applied.
//
// The state machine can be ahead of the log, during the install of a snapshot or after a restart.
// Raft's applied index can be ahead of the machine, since it counts entries that are only queued
// (hashicorp/raft v1.7.3, api.go:1238). So this is the lower of the two.
func (r *replica) appliedIndex() uint64 {
	return min(r.machine.Position().Index, r.raft.AppliedIndex())
}

// report answers a probe. Peers use its term and index to expose old copies, so these must never be
// ahead of what the log has synced.
func (r *replica) report() *peer.Report {
	reading, latest, space := r.node.clock.Read(), r.noteTold(told{}), r.node.space.Read()
	report := &peer.Report{
		Term:         r.raft.CurrentTerm(),
		Wall:         int64(reading.Wall),
		AppliedIndex: r.appliedIndex(),
		MaxVersion:   uint32(r.node.opts.maxVersion()),
		NoSpace:      space.Low,
		Spared:       uint32(space.Spared),
		Scrubbed:     r.machine.Scrubbed(),
		Process:      r.node.process,
		ToldTerm:     latest.term,
		ToldTime:     int64(latest.time),
	}
	if reading.Measured {
		report.Time = int64(reading.Now)
	} else {
		report.Guess = int64(reading.Now)
	}
	return report
}

// wait returns Raft's answer, or the node's fatal error. A fatal error shuts Raft down at once, and
// most futures then never resolve (hashicorp/raft v1.7.3, future.go:113).
func (r *replica) wait(answer raft.Future) error { return r.node.fatal.Run(answer.Error) }

// close runs after the node's life has ended. Raft may never resolve a future that is pending at
// its shutdown (see wait), so everything that uses Raft is stopped first.
func (r *replica) close() error {
	// Followers that are waiting for a snapshot answer heartbeats but commit nothing, so the leader
	// could wait for its last entries for ever. After a while it resigns, which fails those
	// entries.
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

// handOver passes leadership to the voter that is furthest along, so that the others need not wait
// out an election timeout. A transfer that is interrupted can block writes (hashicorp/raft v1.7.3,
// issue 696), so we start one only just before shutting down.
func (r *replica) handOver() {
	if r.raft.State() != raft.Leader {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), r.node.opts.ElectionTimeout)
	defer cancel()
	var successor peer.Reply
	for reply := range r.members.Ask(ctx, r.members.Voters()) {
		if reply.Err == nil && reply.From != r.self && reply.Report.AppliedIndex >= successor.Report.GetAppliedIndex() {
			successor = reply
		}
	}
	if successor.Report == nil {
		return
	}
	server := successor.From.Voter()
	if err := r.wait(r.raft.LeadershipTransferToServer(server.ID, server.Address)); err != nil {
		r.node.opts.Logger.Warn("could not hand leadership over", "to", successor.From.Name, "error", err)
		return
	}
	// Stay up until there is a new leader, since the successor may need this node's vote.
	ctx, cancel = context.WithTimeout(context.Background(), r.node.opts.ElectionTimeout)
	defer cancel()
	backoff.Every(ctx, time.Millisecond, nil, func() {
		if leader := r.members.Leader(); leader != (peer.Member{}) && leader != r.self {
			r.node.opts.Logger.Info("handed leadership over", "to", leader.Name)
			cancel()
		}
	})
}
