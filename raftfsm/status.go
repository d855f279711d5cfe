package raftfsm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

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
	if err := n.fatal.Err(); err != nil {
		status.Problem = err.Error()
	}
	return status, nil
}

func (r *replica) describe(status *api.Status) {
	problems := r.pipeline.Describe(status)
	status.Identity, status.Leader, status.Term = r.identity(), r.leader().Name, r.raft.CurrentTerm()
	status.Members = r.describeMembers(r.currentSurvey())
	if newest := r.snapshots.Newest(); newest != nil {
		status.SnapshotIndex = newest.Index
	}
	for _, member := range status.Members {
		switch health := cmp.Or(member.Health, new(api.Health)); {
		case member.PeerAddress == "":
			problems = append(problems, "the member "+member.Name+" is not among its peers")
		case member.Health == nil && status.Role == api.RoleLeader:
			problems = append(problems, "it has yet to hear from "+member.Name)
		case health.NoSpace && member.ID == r.self.ID: // that has been said, with figures
		case health.Problem != "":
			problems = append(problems, health.Problem)
		}
	}
	if from := r.node.network.Summoner(summonsInterval); from != nil && from.ClusterId != r.cluster {
		problems = append(problems, fmt.Sprintf("%.64q, of cluster %.40q, takes this node for a member of its own; stop one of the two stores", from.Name, from.ClusterId))
	}
	if err := r.node.checkOwnPeers(r.names(), nil, nil); err != nil { // the members changed while it was cut off
		problems = append(problems, err.Error())
	}
	if start := r.leaderLog.start.Load(); status.Role == api.RoleLeader && start != nil && start.term == status.Term && start.trouble != nil {
		problems = append(problems, "it leads, but "+start.trouble.Error())
	}
	status.Problem = strings.Join(problems, "; ")
}

// currentSurvey is empty unless this node leads.
func (r *replica) currentSurvey() *survey {
	if s := r.roster.survey.Load(); s != nil && r.raft.State() == raft.Leader {
		return s
	}
	return new(survey)
}

func (r *replica) describeMembers(survey *survey) []api.Member {
	members := []api.Member{}
	for _, server := range r.servers() {
		m := memberAt(server.Address)
		member := api.Member{
			Name: m.Name, ID: m.ID, Voter: server.Suffrage == raft.Voter,
			PeerAddress: r.node.network.Address(m), ClientAddress: r.node.network.ClientAddress(m.Name),
		}
		if health, surveyed := survey.health[m]; surveyed {
			health.Problem = problemOf(member, health)
			member.Health = &health
		}
		members = append(members, member)
	}
	slices.SortStableFunc(members, func(a, b api.Member) int { return strings.Compare(a.Name, b.Name) })
	return members
}

const maxClockOffset = maxClockSkew / 2 // past which a member has a problem

func problemOf(m api.Member, h api.Health) string {
	switch {
	case h.Silent:
		return "no answer from " + m.Name
	case h.NoSpace && !m.Voter:
		return "the disk of " + m.Name + " is nearly full, so it gets no vote"
	case h.NoSpace:
		return "the disk of " + m.Name + " is nearly full, so new keys are refused"
	case math.Abs(h.ClockOffsetSeconds) > maxClockOffset.Seconds():
		return fmt.Sprintf("the clock of %s is off by %+.1fs", m.Name, h.ClockOffsetSeconds)
	case !m.Voter || h.Behind:
		return fmt.Sprintf("%s is catching up, %d entries behind", m.Name, h.Lag)
	}
	return ""
}
