// Package system starts each of the stores that are compared, and puts them behind one interface.
//
// Every store listens only on loopback, syncs a write before it answers, and serves lookups from
// the node that takes the writes. [System.Start] checks a store's replication and syncing, and that
// it refuses the writes that it must refuse, before anything is measured.
package system

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/harness/launch"
)

// Name identifies a system, in flags and in reports.
type Name string

// The systems.
const (
	OncewardPebble     Name = "onceward-pebble"
	OncewardBolt       Name = "onceward-bolt"
	OncewardPebbleJSON Name = "onceward-pebble-json"
	OncewardBoltJSON   Name = "onceward-bolt-json"
	Etcd               Name = "etcd"
	NATS               Name = "nats"
	OncewardEmbedded   Name = "onceward-embedded"
	Valkey             Name = "valkey"
	Postgres           Name = "postgres"
)

const (
	replicas = 3
	ttl      = api.DefaultTTL

	// pending is the value of a claimed key in the stores that keep nothing but a value.
	pending = "pending"

	majoritySync = "a sync on 2 of 3 nodes"
	localSync    = "a sync on its only node"
)

// Token is what a commit must show to prove that it holds the claim.
type Token uint64

// Store has the operations that every system must provide. It is safe for concurrent use.
type Store interface {
	// Claim takes a key that has no record, or returns [errRefused].
	Claim(ctx context.Context, key string) (Token, error)

	// Commit stores the result if the token holds the key, or returns [errRefused].
	Commit(ctx context.Context, key string, token Token, result []byte) error

	// Mark is a claim and a commit in one write. It preloads keys, and is not timed.
	Mark(ctx context.Context, key string, result []byte) error

	// Lookup returns the result of a committed key, or [errAbsent].
	Lookup(ctx context.Context, key string) ([]byte, error)
}

// These errors are ordinary answers of a Store, and not failures.
var (
	errRefused = errors.New("refused")
	errAbsent  = errors.New("no such key")
)

// Description is what a report says of a system.
type Description struct {
	Name     Name   `json:"name"`
	Title    string `json:"title"`
	Ours     bool   `json:"ours"`
	Nodes    int    `json:"nodes"`
	WaitsFor string `json:"write_waits_for"`
}

// System is a store that can be started.
type System struct {
	Description

	prepare preparer // nil if there is nothing to build or find, and then start is set
	start   starter
}

// A preparer finds or builds a system's programs, and returns the function that starts them.
type preparer func(context.Context, *Workspace) (starter, error)

// A starter starts a system. It is given an Instance that has only a directory, and fills in the
// rest.
type starter func(context.Context, *Instance) error

// All returns the systems, the replicated ones first.
func All() []System {
	return []System{
		{Description: Description{OncewardPebble, "onceward, pebble", true, replicas, majoritySync}, prepare: prepareOnceward(dialGo)},
		{Description: Description{OncewardBolt, "onceward, bolt", true, replicas, majoritySync}, prepare: prepareOnceward(dialGo, boltLog...)},
		{Description: Description{OncewardPebbleJSON, "onceward, pebble, JSON", true, replicas, majoritySync}, prepare: prepareOnceward(dialJSON)},
		{Description: Description{OncewardBoltJSON, "onceward, bolt, JSON", true, replicas, majoritySync}, prepare: prepareOnceward(dialJSON, boltLog...)},
		{Description: Description{Etcd, "etcd", false, replicas, majoritySync}, start: startEtcd},
		{Description: Description{NATS, "NATS KV", false, replicas, majoritySync}, start: startNATS},
		{Description: Description{OncewardEmbedded, "onceward, embedded", true, 1, localSync + ", and no network"}, start: startEmbedded},
		{Description: Description{Valkey, "Valkey", false, 1, localSync}, prepare: prepareValkey},
		{Description: Description{Postgres, "PostgreSQL", false, 1, localSync}, prepare: preparePostgres},
	}
}

// UnavailableError says why this machine cannot run a system.
type UnavailableError struct{ Reason string }

func (e *UnavailableError) Error() string { return e.Reason }

func unavailable(format string, args ...any) error {
	return &UnavailableError{fmt.Sprintf(format, args...)}
}

// Prepare finds or builds the system's programs, and must be called before Start. An
// [*UnavailableError] means that the system should be skipped.
func (s *System) Prepare(ctx context.Context, w *Workspace) (err error) {
	if s.prepare != nil {
		s.start, err = s.prepare(ctx, w)
	}
	return err
}

// Start runs the system on an empty directory, and checks it.
func (s *System) Start(ctx context.Context, w *Workspace) (*Instance, error) {
	dir, err := w.subdirectory(string(s.Name))
	if err != nil {
		return nil, err
	}
	in := &Instance{dir: dir}
	if s.Nodes > 1 {
		in.roundTrip = w.RoundTrip
	}
	in.onClose(func() error { return os.RemoveAll(dir) })
	if err := s.start(ctx, in); err != nil {
		return nil, errors.Join(fmt.Errorf("start: %w", err), in.Close())
	}
	if err := errors.Join(verify(ctx, in.Store), in.verifyDelay(ctx)); err != nil {
		return nil, errors.Join(fmt.Errorf("check: %w", err), in.Close())
	}
	return in, nil
}

// Instance is a running system, with its client.
type Instance struct {
	Store
	Version string

	// dial makes a new client. It is nil if calls share nothing through the client anyway.
	dial func() (Store, error)

	dir       string
	roundTrip time.Duration // between any two nodes
	servers   []*launch.Process
	undo      []func() error
}

// NewClient returns a Store whose calls share no request or pipeline with those of any other.
func (in *Instance) NewClient() (Store, error) {
	if in.dial == nil {
		return in.Store, nil
	}
	return in.dial()
}

// connect sets the instance's client, and its way to make more.
func (in *Instance) connect(dial func() (Store, error)) (err error) {
	in.dial = dial
	in.Store, err = dial()
	return err
}

// Close disconnects, stops the servers and removes their data.
func (in *Instance) Close() (err error) {
	for _, undo := range slices.Backward(in.undo) {
		err = errors.Join(err, undo())
	}
	in.undo = nil
	return err
}

func (in *Instance) onClose(undo func() error) { in.undo = append(in.undo, undo) }

func (in *Instance) own(c io.Closer) { in.onClose(c.Close) }

// reserve returns n loopback addresses that stay free until the instance is closed.
func (in *Instance) reserve(n int) ([]string, error) {
	addrs, reservation, err := launch.ReservePorts(n)
	if err == nil {
		in.own(reservation)
	}
	return addrs, err
}
