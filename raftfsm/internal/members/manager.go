package members

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/raftfsm/internal/peer"
	"github.com/onceward/onceward/raftfsm/internal/transport"
)

// ManagerConfig is what a [Manager] needs from a node whose Raft is running.
type ManagerConfig struct {
	Raft      *raft.Raft
	Transport *transport.Transport
	Machine   *driver.Machine
	Prober    *peer.Prober

	// Report returns what this node would answer to a probe.
	Report func() *peer.Report

	// Await waits for Raft's answer, and returns any failure as an error that a client may be
	// given, which says whether the change may still take effect.
	Await func(raft.Future) error

	// OnReplies is called on the leader with the successful replies to each health check.
	OnReplies func([]peer.Reply)
}

// Manager reads Raft's configuration, and on the leader also changes it. Its methods see the latest
// configuration, whether or not that has committed.
type Manager struct {
	cfg     ManagerConfig
	node    *Node
	self    peer.Member
	cluster string

	changes     chan func()            // to RunChanges
	health      atomic.Pointer[Health] // nil unless this node leads
	lastFailure string                 // the last that Reconcile logged
}

// NewManager returns the manager of a node that has just started Raft. The caller must run
// [Manager.RunChanges], and call [Manager.Reconcile] at intervals.
func NewManager(n *Node, cfg ManagerConfig) *Manager {
	id := n.cfg.Dir.Identity()
	return &Manager{cfg: cfg, node: n, self: peer.Member{ID: id.NodeID, Name: id.Name}, cluster: id.ClusterID, changes: make(chan func())}
}

// Leader returns the member that this node takes for the leader, or the zero Member. A retired node
// has no leader, whatever its own log says, and so it serves no call.
func (m *Manager) Leader() peer.Member {
	if m.node.isRetired(m.self.ID) {
		return peer.Member{}
	}
	address, _ := m.cfg.Raft.LeaderWithID()
	return peer.MemberAt(address)
}

func (m *Manager) servers() []raft.Server {
	return m.cfg.Raft.GetConfiguration().Configuration().Servers
}

// All returns the members, with or without a vote, in the order in which they were added.
func (m *Manager) All() (all []peer.Member) {
	for _, server := range m.servers() {
		all = append(all, peer.MemberAt(server.Address))
	}
	return all
}

// Voters returns the members that have a vote.
func (m *Manager) Voters() (voters []peer.Member) {
	for _, server := range m.servers() {
		if server.Suffrage == raft.Voter {
			voters = append(voters, peer.MemberAt(server.Address))
		}
	}
	return voters
}

// CheckVote fails unless this node has a vote, and no other member has its name. A member that it
// has replaced counts towards the size of a majority until it has been removed.
func (m *Manager) CheckVote() error {
	switch {
	case !slices.Contains(m.Voters(), m.self):
		return fault.Unavailable("%s has no vote yet, and the leader's status says why", m.self.Name)
	case len(m.named(m.self.Name)) > 1:
		return fault.Unavailable("%s is the name of two members, until one has replaced the other", m.self.Name)
	}
	return nil
}

// names returns the members' names, sorted and without repeats.
func (m *Manager) names() (names []string) {
	for _, member := range m.All() {
		names = append(names, member.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// named returns the members with that name. If there are several, the last is replacing the others.
func (m *Manager) named(name string) []peer.Member {
	return slices.DeleteFunc(m.All(), func(member peer.Member) bool { return member.Name != name })
}

// Assigned returns the address that an operator has assigned to a member, or "". If the member has
// no id, it stands for the newest member with its name.
func (m *Manager) Assigned(to peer.Member) string {
	for _, server := range slices.Backward(m.servers()) {
		member, assigned := peer.ParseRaftAddress(server.Address)
		if member.Name == to.Name && (to.ID == "" || to.ID == member.ID) {
			return assigned
		}
	}
	return ""
}

// Ask probes the members, which may include this node, and yields their replies as they arrive,
// until ctx ends. Every report describes its member at some moment after the call.
func (m *Manager) Ask(ctx context.Context, members []peer.Member) iter.Seq[peer.Reply] {
	return m.AskIn(ctx, peer.ForUpkeep, members)
}

// AskIn is like [Manager.Ask], in the given lane.
func (m *Manager) AskIn(ctx context.Context, lane peer.Lane, members []peer.Member) iter.Seq[peer.Reply] {
	return func(yield func(peer.Reply) bool) {
		others := without(members, m.self)
		replies := m.cfg.Prober.Ask(lane, others)
		if len(others) < len(members) && !yield(peer.Reply{From: m.self, Report: m.cfg.Report(), Received: time.Now()}) {
			return
		}
		for range others {
			select {
			case reply := <-replies:
				if !yield(reply) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}
