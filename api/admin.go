package api

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/base/relay"
)

// Role is a node's part in its cluster.
type Role string

// The roles of a node.
const (
	RoleStandalone Role = "standalone" // the embedded store, or one server on it
	RoleLeader     Role = "leader"
	RoleFollower   Role = "follower"
	RoleCandidate  Role = "candidate"
)

// Identity says which store a node belongs to, and as what.
type Identity struct {
	// Cluster is the random id that the store got when it was created. It is
	// empty until the node has joined.
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	Role    Role   `json:"role"`
}

// Status is one node's own view of itself and its cluster. It needs no quorum.
type Status struct {
	Identity
	Leader  string   `json:"leader"` // a member's name; empty if none is known
	Members []Member `json:"members"`

	Term          uint64    `json:"term"`           // Raft's; zero when standalone
	AppliedIndex  uint64    `json:"applied_index"`  // of the last entry applied here
	SnapshotIndex uint64    `json:"snapshot_index"` // of the newest snapshot here
	Now           time.Time `json:"now,omitzero"`   // the store's time; measure ages against it

	// ClockGapSeconds is how far this node's wall clock is ahead of the store's time,
	// which does not follow a wall clock that is stepped.
	ClockGapSeconds float64 `json:"clock_gap_seconds"`

	// Version is that of the rules in force. A cluster raises it once every member
	// runs a release that has the new rules.
	Version uint32 `json:"version"`

	// Paused is set from a restore or a recovery until [Admin.Resume].
	Paused bool `json:"paused"`

	// These count the open records, up to 100,000 of them, and may be a few
	// seconds old.
	Pending       int       `json:"pending"`
	InDoubt       int       `json:"in_doubt"`
	OldestInDoubt time.Time `json:"oldest_in_doubt,omitzero"` // the earliest InDoubtSince

	// OldestExpired is when the first record expired that has yet to be deleted.
	OldestExpired time.Time `json:"oldest_expired,omitzero"`

	Disk Disk `json:"disk"`

	// CertificateExpires is set by a server that has been told its certificates.
	CertificateExpires time.Time `json:"certificate_expires,omitzero"`

	// Problem says in plain words what is wrong, if the node knows of anything.
	Problem string `json:"problem,omitempty"`
}

// Disk is the space under a node's directory. Sizes that are not known are zero.
type Disk struct {
	StateBytes   int64 `json:"state_bytes"` // what the records take
	FreeBytes    int64 `json:"free_bytes"`
	ReserveBytes int64 `json:"reserve_bytes"`
	NoSpace      bool  `json:"no_space"` // less than the reserve is free, so new keys are refused
}

// Summary describes a copy of a store: a backup, or a data directory.
type Summary struct {
	Cluster string    `json:"cluster"`      // the id of the store that it is of
	Index   uint64    `json:"index"`        // of the last entry that it has
	Now     time.Time `json:"now,omitzero"` // that entry's time; it knows of nothing later
	Records int       `json:"records"`      // stored, with those expired but not yet deleted
}

// Admin is the operator's side of a [Store].
type Admin struct{ store *Store }

// Admin returns the operator's side of the store.
func (s *Store) Admin() *Admin { return &Admin{s} }

// Identity returns at once with what is known locally. For a client, that is
// what the last reply said.
func (a *Admin) Identity() Identity { return a.store.backend.Identity() }

// Status describes the node behind the store.
func (a *Admin) Status(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, a.store.timeout)
	defer cancel()
	return a.store.backend.Status(ctx)
}

// Ready returns nil once a quorum answers, or the reason why none did within
// the store's timeout.
func (a *Admin) Ready(ctx context.Context) error {
	_, err := a.store.Lookup(ctx, Lookup{Key: relay.ReadyKey})
	return err
}
