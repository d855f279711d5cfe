package members

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// Members change one at a time, as Raft requires. All changes run on one goroutine, so that each is
// checked against the very configuration that it alters. No step can leave the cluster without a
// quorum that answers: a new member has no vote until it has caught up, and a voter leaves only if
// enough of the others keep up.
//
// A replacement is added before the member that it replaces is removed. The name therefore stays in
// the configuration throughout, and any later leader can finish the job.

const (
	// Before a voter is removed, the others have this long to show that they keep up. They must hear
	// of the last commit and then be probed, and each of those may wait for the message before it.
	quorumCheckTimeout = 4 * peer.RoundTrip
	quorumCheckPause   = 50 * time.Millisecond
)

// RunChanges makes the changes of members, one after another, until the node's life ends.
func (m *Manager) RunChanges() {
	for {
		select {
		case change := <-m.changes:
			change()
		case <-m.node.life.Done():
			return
		}
	}
}

// inTurn has RunChanges run change, and waits for the result. If it gives up waiting, its error
// says whether the change had been started.
func (m *Manager) inTurn(ctx context.Context, change func() error) error {
	done := make(chan error, 1)
	queue, applied := m.changes, api.AppliedNo
	for {
		select {
		case queue <- func() { done <- change() }:
			queue, applied = nil, api.AppliedUnknown
		case err := <-done:
			return err
		case <-ctx.Done():
			return fault.Ended(ctx, applied)
		case <-m.node.life.Done():
			return fault.With(context.Cause(m.node.life), applied)
		}
	}
}

// Change does what an operator has asked, and returns the members as they then are. The caller
// must first commit an entry, which shows that this node leads and has every earlier change.
func (m *Manager) Change(ctx context.Context, change membership.Change) ([]api.Member, error) {
	health := m.healthIfLeader() // read first, since the change may remove this node
	var err error
	switch change.Action {
	case membership.Add, membership.Move:
		hello, unreached := m.node.network.IdentifyAt(ctx, change.Name, change.PeerAddress)
		err = m.inTurn(ctx, func() error { return m.place(change, hello, unreached) })
	case membership.Remove:
		err = m.inTurn(ctx, func() error { return m.remove(change.Name) })
	case membership.List:
	}
	if err != nil {
		return nil, err
	}
	return m.describeMembers(health), nil
}

// place adds or moves a member, given the Hello of the node at its address or why there is none.
func (m *Manager) place(change membership.Change, hello *peer.Hello, unreached error) error {
	name, address, adding := change.Name, change.PeerAddress, change.Action == membership.Add
	known, current := len(m.named(name)) > 0, m.node.addressOf(name)
	switch {
	case adding && known && current == address:
		return nil
	case adding && known:
		return fault.Invalid("%s is a member already, at %s; move it, or choose another name", name, current)
	case adding && len(m.names()) >= Max:
		return fault.Invalid("a cluster has at most %d members", Max)
	case !adding && !known:
		return m.notMember(name)
	case unreached != nil:
		return fault.Unavailable("%s must be running first, and the leader cannot reach it: %w", name, unreached)
	case hello.Restored || hello.ClusterId != "" && hello.ClusterId != m.cluster:
		return fault.Invalid("%s holds another store; start it on an empty directory", name)
	case hello.ClusterId == "":
		return fault.Unavailable("%s has not found the cluster yet; its peers must include the members", name)
	}
	for _, member := range m.All() {
		if m.Assigned(member) == "" && !slices.Contains(hello.Peers, member.Name) {
			return fault.Invalid("%s could not reach the member %s; restart it with that among its peers", name, member.Name)
		}
	}
	if err := m.checkPlacement(hello, address); err != nil {
		return err
	}
	placed := hello.Member()
	if err := m.admit(placed, address); err != nil {
		return err
	}
	// If the operator has moved back to a member that was being replaced, drop its replacements.
	named := m.named(name)
	return m.retireAll(named[slices.Index(named, placed)+1:])
}

func (m *Manager) notMember(name string) error {
	return fault.Invalid("%s is not a member; the members are %s", name, strings.Join(m.names(), ", "))
}

// admit adds a member without a vote. If the member is there already, it gets the address and keeps
// any vote that it has.
func (m *Manager) admit(member peer.Member, assigned string) error {
	id, address := raft.ServerID(member.ID), member.RaftAddress(assigned)
	if !slices.Contains(m.All(), member) {
		return m.await("added a member without a vote", member, m.cfg.Raft.AddNonvoter(id, address, 0, 0))
	}
	if m.Assigned(member) == assigned {
		return nil
	}
	var moved raft.Future
	m.cfg.Transport.HoldReplies(m.node.life, id, func() {
		moved = m.cfg.Raft.AddNonvoter(id, address, 0, 0)
		// Wait until Raft's main loop has made the change. We cannot wait for it to commit, which
		// may need the reply that is held. The loop takes up VerifyLeader next, with no commit.
		_ = m.cfg.Await(m.cfg.Raft.VerifyLeader())
	})
	return m.await("moved a member", member, moved)
}

func (m *Manager) promote(member peer.Member) error {
	if !slices.Contains(m.All(), member) { // it has been removed, and AddVoter would bring it back
		return nil
	}
	return m.await("promoted a member", member, m.cfg.Raft.AddVoter(raft.ServerID(member.ID), member.RaftAddress(m.Assigned(member)), 0, 0))
}

func (m *Manager) remove(name string) error {
	named := m.named(name)
	if len(named) == 0 {
		return m.notMember(name)
	}
	if err := checkLists(m.hellos(), without(m.names(), name), m.node.addressOf); err != nil {
		return err
	}
	return m.retireAll(named)
}

func (m *Manager) retireAll(members []peer.Member) error {
	for _, member := range members {
		if err := m.retire(member); err != nil {
			return err
		}
	}
	return nil
}

// retireReplaced removes a member, provided that a newer member still has its name.
func (m *Manager) retireReplaced(member peer.Member) error {
	named := m.named(member.Name)
	if len(named) == 0 || named[len(named)-1] == member {
		return nil
	}
	return m.retire(member)
}

// retire removes a member. If that member is this node, the others then elect a leader.
func (m *Manager) retire(member peer.Member) error {
	if !slices.Contains(m.All(), member) {
		return nil
	}
	if voters := m.Voters(); slices.Contains(voters, member) {
		if err := m.checkQuorum(member, without(voters, member)); err != nil {
			return err
		}
	}
	return m.await("removed a member", member, m.cfg.Raft.RemoveServer(raft.ServerID(member.ID), 0, 0))
}

// checkQuorum fails unless a majority of the remaining voters have applied all that the leader has.
// An answer alone is not enough, since a voter that is stalled or far behind commits nothing.
func (m *Manager) checkQuorum(leaving peer.Member, remaining []peer.Member) error {
	if len(remaining) == 0 {
		return fault.Invalid("%s is the last voter", leaving.Name)
	}
	ctx, cancel := context.WithTimeout(m.node.life, m.node.cfg.Scale.Of(quorumCheckTimeout))
	defer cancel()
	needed, applied, missing := Majority(len(remaining)), m.cfg.Machine.Position().Index, remaining
	for {
		for reply := range m.Ask(ctx, missing) {
			if reply.Err == nil && reply.Report.AppliedIndex >= applied {
				missing = without(missing, reply.From)
			}
			if len(remaining)-len(missing) >= needed {
				return nil
			}
		}
		if !backoff.Sleep(ctx, quorumCheckPause) {
			break
		}
	}
	var names []string
	for _, member := range missing {
		names = append(names, member.Name)
	}
	return fault.Invalid("without %s there would be no quorum: it takes %d of the other %d voters, and these are silent or behind: %s; bring them back, or remove them first",
		leaving.Name, needed, len(remaining), strings.Join(names, ", "))
}

// await waits for a change to commit, and then logs message.
func (m *Manager) await(message string, member peer.Member, done raft.Future) error {
	if err := m.cfg.Await(done); err != nil {
		return err
	}
	m.node.cfg.Logger.Info(message, "member", member.Name, "id", member.ID)
	return nil
}
