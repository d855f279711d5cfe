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
// no other node, and finds the name's host in its own peer list. An operator may
// assign a host:port to a member, which then follows after another "@".
func addressOf(m peer.Member) raft.ServerAddress { return raft.ServerAddress(m.ID + "@" + m.Name) }

func withAssigned(m peer.Member, assigned string) raft.ServerAddress {
	return raft.ServerAddress(strings.TrimSuffix(string(addressOf(m))+"@"+assigned, "@"))
}

func parseAddress(address raft.ServerAddress) (m peer.Member, assigned string) {
	m.ID, m.Name, _ = strings.Cut(string(address), "@")
	m.Name, assigned, _ = strings.Cut(m.Name, "@")
	return m, assigned
}

func memberAt(address raft.ServerAddress) peer.Member {
	m, _ := parseAddress(address)
	return m
}

func voter(m peer.Member) raft.Server {
	return raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(m.ID), Address: addressOf(m)}
}

// leader returns the member that this node takes for the leader, or none. A retired node
// has none, whatever its own log says, and so serves no call.
func (r *replica) leader() peer.Member {
	if r.node.isRetired(r.self.ID) {
		return peer.Member{}
	}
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

// names returns the members' names in order.
func (r *replica) names() (names []string) {
	for _, m := range r.members() {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// named returns the members that have a name. If there are several, the last is
// replacing the others.
func (r *replica) named(name string) []peer.Member {
	return slices.DeleteFunc(r.members(), func(m peer.Member) bool { return m.Name != name })
}

// assigned returns the address that a member was assigned, or "". One with no id is
// the last of its name.
func (r *replica) assigned(of peer.Member) string {
	for _, server := range slices.Backward(r.servers()) {
		if m, assigned := parseAddress(server.Address); m.Name == of.Name && (of.ID == "" || of.ID == m.ID) {
			return assigned
		}
	}
	return ""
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
