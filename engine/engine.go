// Package engine is the embedded store: the contract's rules on Pebble, in one
// directory, inside your process.
//
// Concurrent calls share one disk sync, and even a lookup sees only what has
// been synced. Expired records are deleted in the background, and their space
// is given back.
//
// The engine never ends or panics its process. If the disk fails, the store
// stops: every call returns [api.Unavailable], and [Options.OnFailure] is told.
package engine

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/storage"
	"github.com/onceward/onceward/internal/datadir"
	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/internal/machine"
)

// Options adjusts [Open]. The zero value is ready to use.
type Options struct {
	// Timeout bounds each call, not counting a lookup's wait. The default is
	// [api.DefaultTimeout].
	Timeout time.Duration

	// Logger receives the store's logs. By default they are dropped.
	Logger *slog.Logger

	// OnFailure, if set, is called once, on a goroutine of its own, if storage
	// fails and the store stops.
	OnFailure func(error)

	// Tests replace these.
	fs   vfs.FS
	wall func() time.Time
}

// Open opens the store in dir, creating it if dir is missing or empty. One
// Store at a time can have a directory open.
func Open(dir string, opts Options) (*api.Store, error) {
	d, err := datadir.Open(dir, datadir.Standalone)
	if err != nil {
		return nil, err
	}
	latch := fault.NewLatch()
	m, err := openState(d, latch, opts)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	latch.OnTrip(opts.OnFailure)
	return api.NewStore(newEmbedded(d, m, latch, opts.wall), api.StoreOptions{Timeout: opts.Timeout}), nil
}

func openState(d *datadir.Dir, latch *fault.Latch, opts Options) (machine.Machine, error) {
	id := d.Identity()
	m, err := OpenMachine(machine.Config{
		Dir:    d.Path("state"),
		FS:     cmp.Or(opts.fs, vfs.Default),
		Create: id.ClusterID == "",
		Sync:   true,
		Latch:  latch,
		Logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
	})
	if err != nil || id.ClusterID != "" {
		return m, err
	}
	id.ClusterID = datadir.NewID()
	if err := d.Save(id); err != nil {
		return nil, errors.Join(err, latch.Close(m.Close))
	}
	return m, nil
}

// OpenMachine opens the bare state machine, for package raftfsm to drive with
// its log. Its types are internal and may change, so it is no part of the
// API that releases keep: other programs use [Open].
func OpenMachine(cfg machine.Config) (machine.Machine, error) {
	m, err := storage.Open(cfg)
	if err != nil {
		return nil, err
	}
	return m, nil
}
