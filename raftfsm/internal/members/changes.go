package raftfsm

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

// Members change one at a time, as Raft requires, and on one goroutine, so that each
// change is checked against the configuration that it alters. No step can leave the
// cluster without a quorum that answers: a newcomer has no vote until it has caught
// up, and a voter leaves only if enough of the others are there.
//
// A replacement is admitted before the member that it replaces is removed. The name
// is so never out of the configuration, whichever leader finishes the job.

// quorumCheckTimeout is how long the voters that would be left have to show that they
// keep up.
const quorumCheckTimeout = time.Second

// alter runs change in its turn.
func (r *replica) alter(ctx context.Context, change func() error) error {
	done := make(chan error, 1)
	applied := api.AppliedNo
	for turn := r.alterations; ; {
		select {
		case turn <- func() { done <- change() }:
			turn, applied = nil, api.AppliedUnknown
		case err := <-done:
			return err
		case <-ctx.Done():
			return fault.Ended(ctx, applied)
		case <-r.node.life.Done():
			return fault.With(context.Cause(r.node.life), applied)
		}
	}
}

func (r *replica) runAlterations() {
	for {
		select {
		case change := <-r.alterations:
			change()
		case <-r.node.life.Done():
			return
		}
	}
}

// changeMembers does what an operator has asked of the leader.
func (r *replica) changeMembers(ctx context.Context, change membership.Change) ([]api.Member, error) {
	// An entry that commits shows that this node leads, and has every earlier change.
	if err := r.pipeline.Tick(ctx); err != nil {
		return nil, fault.OfRead(err)
	}
	survey := r.currentSurvey() // now, since the change may remove this node
	var err error
	switch change.Action {
	case membership.Add, membership.Move:
		hello, unreached := r.node.network.IdentifyAt(ctx, change.Name, change.PeerAddress)
		err = r.alter(ctx, func() error { return r.place(change, hello, unreached) })
	case membership.Remove:
		err = r.alter(ctx, func() error { return r.remove(change.Name) })
	case membership.List:
	}
	if err != nil {
		return nil, err
	}
	return r.describeMembers(survey), nil
}

// place adds or moves a member, given who has answered at its address.
func (r *replica) place(change membership.Change, hello *peer.Hello, unreached error) error {
	name, address := change.Name, change.PeerAddress
	known, current := len(r.named(name)) > 0, r.node.network.Address(peer.Member{Name: name})
	switch adding := change.Action == membership.Add; {
	case adding && known && current == address:
		return nil
	case adding && known:
		return fault.Invalid("%s is a member already, at %s; move it, or choose another name", name, current)
	case adding && len(r.names()) >= maxMembers:
		return fault.Invalid("a cluster has at most %d members", maxMembers)
	case !adding && !known:
		return r.notMember(name)
	case unreached != nil:
		return fault.Unavailable("%s must be running first, and the leader cannot reach it: %w", name, unreached)
	case hello.Restored || hello.ClusterId != "" && hello.ClusterId != r.cluster:
		return fault.Invalid("%s holds another store; start it on an empty directory", name)
	case hello.ClusterId == "":
		return fault.Unavailable("%s has not found the cluster yet; its peers must include the members", name)
	}
	for _, m := range r.members() {
		if r.assigned(m) == "" && !slices.Contains(hello.Peers, m.Name) {
			return fault.Invalid("%s could not reach the member %s; restart it with that among its peers", name, m.Name)
		}
	}
	if err := r.checkPlacement(hello, address); err != nil {
		return err
	}
	placed := hello.Member()
	err := r.admit(placed, address)
	named := r.named(name)
	for _, later := range named[slices.Index(named, placed)+1:] { // it has been moved back before they replaced it
		if err == nil {
			err = r.retire(later)
		}
	}
	return err
}

func (r *replica) notMember(name string) error {
	return fault.Invalid("%s is not a member; the members are %s", name, strings.Join(r.names(), ", "))
}

// admit adds a member without a vote. One that is there already keeps its vote, and
// gets the address.
func (r *replica) admit(m peer.Member, assigned string) error {
	id, address := raft.ServerID(m.ID), withAssigned(m, assigned)
	if !slices.Contains(r.members(), m) {
		return r.await("added a member without a vote", m, r.raft.AddNonvoter(id, address, 0, 0))
	}
	if r.assigned(m) == assigned {
		return nil
	}
	var moved raft.Future
	r.transport.replies.during(r.node.life, id, func() {
		moved = r.raft.AddNonvoter(id, address, 0, 0)
		_ = r.wait(r.raft.VerifyLeader()) // Raft's main loop turns to this after the change, and needs no commit for it
	})
	return r.await("moved a member", m, moved)
}

func (r *replica) promote(m peer.Member) error {
	if !slices.Contains(r.members(), m) { // AddVoter would bring it back
		return nil
	}
	return r.await("promoted a member", m, r.raft.AddVoter(raft.ServerID(m.ID), withAssigned(m, r.assigned(m)), 0, 0))
}

func (r *replica) remove(name string) error {
	named := r.named(name)
	if len(named) == 0 {
		return r.notMember(name)
	}
	if err := r.checkRemoval(name); err != nil {
		return err
	}
	for _, m := range named {
		if err := r.retire(m); err != nil {
			return err
		}
	}
	return nil
}

// retireReplaced removes a member, if a later one still has its name.
func (r *replica) retireReplaced(m peer.Member) error {
	if named := r.named(m.Name); len(named) == 0 || named[len(named)-1] == m {
		return nil
	}
	return r.retire(m)
}

// retire removes a member. If that is this node, the others then elect a leader.
func (r *replica) retire(m peer.Member) error {
	if !slices.Contains(r.members(), m) {
		return nil
	}
	if voters := r.voters(); slices.Contains(voters, m) {
		if err := r.checkQuorum(m, slices.DeleteFunc(voters, func(v peer.Member) bool { return v == m })); err != nil {
			return err
		}
	}
	return r.await("removed a member", m, r.raft.RemoveServer(raft.ServerID(m.ID), 0, 0))
}

func (r *replica) checkQuorum(leaving peer.Member, left []peer.Member) error {
	if len(left) == 0 {
		return fault.Invalid("%s is the last voter", leaving.Name)
	}
	// A voter that answers, and is far behind or stalled, would commit nothing either.
	ctx, cancel := context.WithTimeout(r.node.life, quorumCheckTimeout)
	defer cancel()
	needed, applied, missing := majority(len(left)), r.machine.Position().Index, slices.Clone(left)
	for {
		for reply := range r.ask(ctx, slices.Clone(missing)) {
			if reply.Err == nil && reply.Report.AppliedIndex >= applied {
				missing = slices.DeleteFunc(missing, func(m peer.Member) bool { return m == reply.From })
			}
			if len(left)-len(missing) >= needed {
				return nil
			}
		}
		if !backoff.Sleep(ctx, retryPause) {
			break
		}
	}
	var names []string
	for _, m := range missing {
		names = append(names, m.Name)
	}
	return fault.Invalid("without %s there would be no quorum: it takes %d of the other %d voters, and these are silent or behind: %s; bring them back, or remove them first",
		leaving.Name, needed, len(left), strings.Join(names, ", "))
}

func (r *replica) await(did string, m peer.Member, done raft.Future) error {
	if err := r.failure(r.wait(done)); err != nil {
		return err
	}
	r.node.opts.Logger.Info(did, "member", m.Name, "id", m.ID)
	return nil
}
