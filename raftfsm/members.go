package raftfsm

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// To Raft, a member's address is "id@name". The dialler needs the id, to reach
// no other node, and finds the name's host in its own peer list.
func addressOf(m peer.Member) raft.ServerAddress { return raft.ServerAddress(m.ID + "@" + m.Name) }

func memberAt(address raft.ServerAddress) peer.Member {
	id, name, _ := strings.Cut(string(address), "@")
	return peer.Member{ID: id, Name: name}
}

func voter(m peer.Member) raft.Server {
	return raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(m.ID), Address: addressOf(m)}
}

// leader returns the member that this node takes for the leader, or none.
func (r *replica) leader() peer.Member {
	address, _ := r.raft.LeaderWithID()
	return memberAt(address)
}

// servers returns the latest configuration, committed or not.
func (r *replica) servers() []raft.Server { return r.raft.GetConfiguration().Configuration().Servers }

func (r *replica) members() (members []peer.Member) {
	for _, server := range r.servers() {
		members = append(members, memberAt(server.Address))
	}
	return members
}

func (r *replica) voters() (voters []peer.Member) {
	for _, server := range r.servers() {
		if server.Suffrage == raft.Voter {
			voters = append(voters, memberAt(server.Address))
		}
	}
	return voters
}

// ask probes members, this node too if it is one, and yields their replies as
// they come, until ctx ends. Each report was made after the call.
func (r *replica) ask(ctx context.Context, members []peer.Member) iter.Seq[peer.Reply] {
	return func(yield func(peer.Reply) bool) {
		others := slices.DeleteFunc(slices.Clone(members), func(m peer.Member) bool { return m == r.self })
		replies := r.prober.Ask(others)
		if len(others) < len(members) && !yield(peer.Reply{From: r.self, Report: r.report(), Received: time.Now()}) {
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
