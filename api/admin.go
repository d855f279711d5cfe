package api

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/base/tracing"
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

// Identity says which store a node belongs to, and gives the node's name and role.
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

	Term          uint64    `json:"term"`           // the Raft term; zero in a standalone store
	AppliedIndex  uint64    `json:"applied_index"`  // the last entry that this node has applied
	SnapshotIndex uint64    `json:"snapshot_index"` // the last entry in its newest snapshot
	Now           time.Time `json:"now,omitzero"`   // the store's time; measure ages against it

	// ClockGapSeconds is how far this node's wall clock is ahead of the store's time,
	// which does not follow a wall clock that is stepped.
	ClockGapSeconds float64 `json:"clock_gap_seconds"`

	// Version is the version of the rules in force. A cluster raises it once every member runs a
	// release that has the new rules.
	Version uint32 `json:"version"`

	// Paused is true from a restore or a recovery until [Admin.Resume] is called.
	Paused bool `json:"paused"`

	// Pending and InDoubt count the open records, up to 100,000 in all. The counts may be a few
	// seconds old.
	Pending       int       `json:"pending"`
	InDoubt       int       `json:"in_doubt"`
	OldestInDoubt time.Time `json:"oldest_in_doubt,omitzero"` // the earliest InDoubtSince

	// OldestExpired is the earliest expiry among the records that have yet to be deleted.
	OldestExpired time.Time `json:"oldest_expired,omitzero"`

	Disk Disk `json:"disk"`

	// CertificateExpires is when the first of the node's certificates expires. Only an HTTP server
	// that was given its certificates sets it.
	CertificateExpires time.Time `json:"certificate_expires,omitzero"`

	// Caller describes the access token that asked. Only an HTTP server that takes tokens sets it.
	Caller *Caller `json:"caller,omitempty"`

	// Problem says in plain words what is wrong, if the node knows of anything.
	Problem string `json:"problem,omitempty"`
}

// Disk describes the file system that holds a node's directory. A size that is not known is zero.
type Disk struct {
	StateBytes   int64 `json:"state_bytes"` // the size of the records
	FreeBytes    int64 `json:"free_bytes"`
	ReserveBytes int64 `json:"reserve_bytes"`
	NoSpace      bool  `json:"no_space"` // less than the reserve is free, so new keys are refused
}

// Summary describes a copy of a store: a backup, or a data directory.
type Summary struct {
	Cluster string    `json:"cluster"`      // the id of the store that was copied
	Index   uint64    `json:"index"`        // the last entry in the copy
	Now     time.Time `json:"now,omitzero"` // the time of that entry
	Records int       `json:"records"`      // including those expired but not yet deleted
}

// Admin has the calls that an operator makes on a [Store]: status, members, backups and hashes.
type Admin struct{ store *Store }

// Admin returns the operator's calls for this store.
func (s *Store) Admin() *Admin { return &Admin{s} }

// Identity returns what is known locally, without waiting. For a client, that is what the last
// reply said.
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
	_, err := a.store.Lookup(tracing.Quiet(ctx), Lookup{Key: relay.ReadyKey})
	return err
}

// voter is a [Backend] that is one node of a cluster.
type voter interface {
	CaughtUp(ctx context.Context) error
}

// CaughtUp is like [Admin.Ready], but a node of a cluster must also have a vote, and have applied
// all that its leader had when the call began. Until then it can forward calls, but it is not safe
// to stop another node. For a client or a standalone store, this is the same as Ready.
func (a *Admin) CaughtUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, a.store.timeout)
	defer cancel()
	err := a.Ready(ctx)
	if node, ok := a.store.backend.(voter); ok && err == nil {
		return node.CaughtUp(ctx)
	}
	return err
}

// Caller is what the holder of an access token may do, so that a program can offer only that.
type Caller struct {
	Name       string   `json:"name"`
	Role       string   `json:"role"`                 // read, write or admin
	Namespaces []string `json:"namespaces,omitempty"` // none if it is for all of them
}

// metricsReader is a [Backend] that calls a server.
type metricsReader interface {
	Metrics(ctx context.Context) ([]byte, error)
}

// Metrics returns the metrics of the node that a client calls, in Prometheus's text format. A store in
// this process puts its own in the registry that it was opened with.
func (a *Admin) Metrics(ctx context.Context) ([]byte, error) {
	reader, ok := a.store.backend.(metricsReader)
	if !ok {
		return nil, refuse(Invalid, "this store is not a client of a server; read the registry that it was opened with")
	}
	ctx, cancel := context.WithTimeout(ctx, a.store.timeout)
	defer cancel()
	return reader.Metrics(ctx)
}
