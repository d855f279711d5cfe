package peer

import (
	"strings"

	"github.com/hashicorp/raft"
)

// Member is a node of the cluster. An operator chooses the name. The id is random and lives in
// the node's directory, so a node that loses its directory keeps its name and gets a new id.
type Member struct{ ID, Name string }

// Member returns the member that the node says it is.
func (h *Hello) Member() Member { return Member{ID: h.GetNodeId(), Name: h.GetName()} }

// RaftAddress returns the address under which Raft knows the member: "id@name", or
// "id@name@host:port" if an operator has assigned a host and port. The dialler needs the id, so
// that it reaches no other node, and finds the name's host in its own peer list.
func (m Member) RaftAddress(assigned string) raft.ServerAddress {
	return raft.ServerAddress(strings.TrimSuffix(m.ID+"@"+m.Name+"@"+assigned, "@"))
}

// Voter returns the member as a voter in Raft's configuration, with no assigned address.
func (m Member) Voter() raft.Server {
	return raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(m.ID), Address: m.RaftAddress("")}
}

// ParseRaftAddress is the inverse of [Member.RaftAddress].
func ParseRaftAddress(address raft.ServerAddress) (m Member, assigned string) {
	m.ID, m.Name, _ = strings.Cut(string(address), "@")
	m.Name, assigned, _ = strings.Cut(m.Name, "@")
	return m, assigned
}

// MemberAt returns the member that a Raft address names.
func MemberAt(address raft.ServerAddress) Member {
	m, _ := ParseRaftAddress(address)
	return m
}
