package raftfsm

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/fault"
)

func (n *node) Identity() api.Identity {
	if r := n.replica.Load(); r != nil {
		return r.identity()
	}
	return api.Identity{Name: n.opts.Name, Role: api.RoleFollower}
}

func (r *replica) identity() api.Identity {
	id := api.Identity{Cluster: r.cluster, Name: r.self.Name, Role: api.RoleFollower}
	switch r.raft.State() {
	case raft.Leader:
		id.Role = api.RoleLeader
	case raft.Candidate:
		id.Role = api.RoleCandidate
	case raft.Follower, raft.Shutdown:
	}
	return id
}

func (n *node) Status(context.Context) (api.Status, error) {
	if errors.Is(context.Cause(n.life), fault.ErrClosed) {
		return api.Status{}, fault.Closed()
	}
	status := api.Status{Identity: n.Identity(), Members: []api.Member{}}
	if r := n.replica.Load(); r != nil {
		r.describe(&status)
	}
	if _, err := n.leader(); err != nil {
		status.Problem = fault.From(err).Detail
	}
	if err := n.latch.Err(); err != nil {
		status.Problem = err.Error()
	}
	return status, nil
}

func (n *node) StateHash(ctx context.Context, index uint64) (api.StateHash, error) {
	r, err := n.joined()
	if err != nil {
		return api.StateHash{}, err
	}
	hash, err := r.pipeline.Hash(ctx, index)
	hash.Name = n.opts.Name
	return hash, err
}

func (r *replica) describe(status *api.Status) {
	at := r.machine.Position()
	status.Leader, status.Term = r.leader().Name, r.raft.CurrentTerm()
	status.AppliedIndex, status.Now = at.Index, at.Clock.UTC()
	if newest := r.snapshots.Newest(); newest != nil {
		status.SnapshotIndex = newest.Index
	}
	for _, server := range r.servers() {
		member := memberAt(server.Address)
		status.Members = append(status.Members, api.Member{
			Name: member.Name, ID: member.ID, Voter: server.Suffrage == raft.Voter,
			PeerAddress: r.node.opts.Peers[member.Name], ClientAddress: r.node.network.ClientAddress(member.Name),
		})
	}
	slices.SortFunc(status.Members, func(a, b api.Member) int { return strings.Compare(a.Name, b.Name) })

	if status.Role != api.RoleLeader {
		return
	}
	var problems []string
	if silent := r.roster.silent.Load(); silent != nil && len(*silent) > 0 {
		problems = append(problems, "no answer from "+strings.Join(*silent, ", "))
	}
	if c := r.leaderLog.clock.Load(); c != nil && c.term == status.Term && c.trouble != nil {
		problems = append(problems, "no agreement on the time: "+c.trouble.Error())
	}
	status.Problem = strings.Join(problems, "; ")
}
