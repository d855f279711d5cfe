package raftfsm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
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
	if r := n.replica.Load(); r != nil && r.isStalled() { // which may well be why there is no leader
		status.Problem = strings.TrimSuffix(fmt.Sprintf("its disk has stalled for %s; %s", r.stalledFor().Round(time.Second), status.Problem), "; ")
	}
	if err := n.fatal.Err(); err != nil {
		status.Problem = err.Error()
	}
	return status, nil
}

func (r *replica) describe(status *api.Status) {
	problems := r.pipeline.Describe(status)
	status.Identity, status.Leader, status.Term = r.identity(), r.members.Leader().Name, r.raft.CurrentTerm()
	problems = append(problems, r.members.Describe(status)...)
	if newest := r.snapshots.Newest(); newest != nil {
		status.SnapshotIndex = newest.Index
	}
	start := r.leaderLog.start.Load()
	if status.Role == api.RoleLeader && start != nil && start.term == status.Term && start.trouble != nil {
		problems = append(problems, "it leads, but "+start.trouble.Error())
	}
	status.Problem = strings.Join(problems, "; ")
}
