package api

import (
	"context"
	"errors"
	"slices"

	"github.com/onceward/onceward/internal/base/membership"
)

// Member is a node of the cluster.
type Member struct {
	Name          string `json:"name"`
	ID            string `json:"id"` // new whenever the node starts on an empty directory
	Voter         bool   `json:"voter"`
	PeerAddress   string `json:"peer_address,omitempty"`
	ClientAddress string `json:"client_address,omitempty"`

	// Health is known only to the leader.
	Health *Health `json:"health,omitempty"`
}

// Health is what the leader last heard from a member. It asks four times a second.
type Health struct {
	Silent       bool   `json:"silent"` // it did not answer, so the other fields are from an earlier reply
	AppliedIndex uint64 `json:"applied_index"`
	Lag          uint64 `json:"lag"` // entries that the leader has applied, and it has not
	NoSpace      bool   `json:"no_space"`

	// Behind is true while the member answers but does not keep up. Either it has yet to catch up
	// since it was last silent, or it applies entries seconds late.
	Behind bool `json:"behind"`

	// ClockOffsetSeconds is how far its clock is ahead of the members' median.
	ClockOffsetSeconds float64 `json:"clock_offset_seconds"`

	// Problem says in plain words what is wrong with the member, if anything.
	Problem string `json:"problem,omitempty"`
}

// memberChanger is a [Backend] that has members. It returns them as they are after
// the change.
type memberChanger interface {
	ChangeMembers(context.Context, membership.Change) ([]Member, error)
}

// Members returns the leader's list of members, sorted by name. It needs a quorum. [Admin.Status]
// gives one node's view, and needs none.
func (a *Admin) Members(ctx context.Context) ([]Member, error) {
	return a.changeMembers(ctx, membership.Change{Action: membership.List})
}

// AddMember admits the node at peerAddress, and returns the members. Start that node first, on an
// empty directory, with a list of peers that names the current members and the node itself. It gets
// its vote once it has caught up, which may be after the call returns. Repeating the call changes
// nothing.
func (a *Admin) AddMember(ctx context.Context, name, peerAddress string) ([]Member, error) {
	return a.changeMembers(ctx, membership.Change{Action: membership.Add, Name: name, PeerAddress: peerAddress})
}

// MoveMember gives a member a new address, at which it must already answer, and returns the
// members. If the node there has a new directory, it replaces the old member, and gets its vote
// once it has caught up.
func (a *Admin) MoveMember(ctx context.Context, name, peerAddress string) ([]Member, error) {
	return a.changeMembers(ctx, membership.Change{Action: membership.Move, Name: name, PeerAddress: peerAddress})
}

// RemoveMember removes a member, whether or not it is running, and returns the remaining members.
// So that the cluster keeps its quorum, the call is refused as [Invalid] unless a majority of the
// remaining voters answer and are up to date.
func (a *Admin) RemoveMember(ctx context.Context, name string) ([]Member, error) {
	members, err := a.changeMembers(ctx, membership.Change{Action: membership.Remove, Name: name})
	if e, ok := errors.AsType[*Error](err); ok && e.Code == Invalid && e.Applied == AppliedUnknown {
		// The refusal may be of a resend, after an earlier send removed the member and its reply
		// was lost.
		if left, err := a.Members(ctx); err == nil && !slices.ContainsFunc(left, func(m Member) bool { return m.Name == name }) {
			return left, nil
		}
	}
	return members, err
}

func (a *Admin) changeMembers(ctx context.Context, change membership.Change) ([]Member, error) {
	if err := change.Check(); err != nil {
		return nil, refuse(Invalid, "%v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, a.store.timeout)
	defer cancel()
	if changer, ok := a.store.backend.(memberChanger); ok {
		return changer.ChangeMembers(ctx, change)
	}
	if change.Action != membership.List {
		return nil, refuse(Invalid, "a standalone store has no members to change; to make a cluster of it, back it up and restore that")
	}
	status, err := a.store.backend.Status(ctx)
	return status.Members, err
}
