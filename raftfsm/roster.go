package raftfsm

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

const rosterInterval = 250 * time.Millisecond

// roster is what the leader has learnt of the members.
type roster struct {
	// Only tendMembers uses these.
	versions  map[peer.Member]uint32 // the highest that each supports; nil before a leader's first round
	caughtUp  uint64                 // what this leader had applied one round ago
	wasLeader peer.Member

	version atomic.Uint32            // the highest that all support
	silent  atomic.Pointer[[]string] // the names that did not answer the last round
}

// tendMembers keeps the configuration in step with the peer list: on the
// leader, it replaces members that have lost their disks, and gives a vote to
// those that have caught up.
func (r *replica) tendMembers() {
	r.noteLeader()
	if r.raft.State() != raft.Leader {
		r.prober.Keep(nil)
		r.roster.silent.Store(nil)
		r.roster.version.Store(minVersion)
		r.roster.versions = nil
		return
	}
	members, voters := r.members(), r.voters()
	r.prober.Keep(members)
	silent := r.node.opts.names()
	versions := map[peer.Member]uint32{}
	for reply := range r.ask(r.node.life, members) {
		if reply.Err != nil {
			versions[reply.From] = r.roster.versions[reply.From]
			continue
		}
		versions[reply.From] = reply.Report.MaxVersion
		silent = slices.DeleteFunc(silent, func(name string) bool { return name == reply.From.Name })
		if !slices.Contains(voters, reply.From) && r.roster.versions != nil && reply.Report.AppliedIndex >= r.roster.caughtUp {
			server := voter(reply.From)
			r.change("promoted a member", reply.From, r.raft.AddVoter(server.ID, server.Address, 0, 0))
		}
	}
	r.roster.versions, r.roster.caughtUp = versions, r.machine.Position().Index
	r.roster.version.Store(commonVersion(members, versions))
	r.roster.silent.Store(&silent)
	for _, name := range silent {
		r.replaceIfNew(name, members)
	}
}

// replaceIfNew admits the node at a name's address, if it has an id that is not
// a member. Only that address is believed, so a stray node that takes the name
// elsewhere evicts nobody.
func (r *replica) replaceIfNew(name string, members []peer.Member) {
	hello, err := r.node.network.Identify(r.node.life, name)
	if err != nil || hello.ClusterId != r.cluster {
		return
	}
	newcomer := peer.Member{ID: hello.NodeId, Name: name}
	for _, old := range members {
		if old.ID == newcomer.ID {
			return
		}
	}
	for _, old := range members {
		if old.Name == name && !r.change("removed a member that has lost its directory", old, r.raft.RemoveServer(raft.ServerID(old.ID), 0, 0)) {
			return
		}
	}
	server := voter(newcomer)
	r.change("added a member without a vote", newcomer, r.raft.AddNonvoter(server.ID, server.Address, 0, 0))
}

func (r *replica) change(did string, member peer.Member, done raft.Future) bool {
	log := r.node.opts.Logger.With("member", member.Name, "id", member.ID)
	err := done.Error()
	if err != nil {
		log.Warn("a change of members failed, and will be tried again", "error", err)
	} else {
		log.Info(did)
	}
	return err == nil
}

func (r *replica) noteLeader() {
	leader := r.leader()
	switch leader {
	case peer.Member{}:
	case r.roster.wasLeader: // so one that handed over has had a round to reply
		r.forwarder.keepOnly(leader)
	default:
		r.node.opts.Logger.Info("the cluster has a leader", "leader", leader.Name, "term", r.raft.CurrentTerm())
	}
	r.roster.wasLeader = leader
}
