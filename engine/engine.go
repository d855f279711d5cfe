// Package engine is the embedded store. [Open] keeps the records in one directory, on Pebble,
// inside your process.
//
// Concurrent calls share one disk sync, and even a lookup sees only what has been synced. Expired
// records are deleted in the background, and their space is given back.
//
// The engine never exits or panics your process. If the disk fails, the store stops: every call
// returns [api.Unavailable], and [Options.OnFailure] is called.
//
// The work is done in the packages beneath this one, which a cluster's nodes run too:
// internal/rules decides each operation, internal/state stores the records, internal/pipeline takes
// calls to them through a log, and internal/timekeeper tells the time. internal/embedded joins them
// into a store with one copy.
package engine

import (
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/embedded"
	"github.com/onceward/onceward/internal/env"
)

// Options adjusts [Open]. The zero value is ready to use.
type Options struct {
	// Timeout bounds each call, not counting a lookup's wait. The default is
	// [api.DefaultTimeout].
	Timeout time.Duration

	// MinFreeBytes is the reserve of free disk space under which new keys are
	// refused with [api.NoSpace]. The default is 1 GiB, or half of a smaller disk.
	MinFreeBytes int64

	// Metrics, if set, is where the store registers its metrics. Close unregisters them.
	Metrics prometheus.Registerer

	// Logger receives the store's logs. By default they are dropped.
	Logger *slog.Logger

	// OnFailure, if set, is called once, on a goroutine of its own, if storage
	// fails and the store stops.
	OnFailure func(error)

	env *env.Env // Tests replace it.
}

// Open opens the store in dir, creating it if dir is missing or empty. One
// Store at a time can have a directory open.
func Open(dir string, opts Options) (*api.Store, error) {
	if opts.MinFreeBytes < 0 {
		return nil, errors.New("min free bytes: must be positive")
	}
	e, err := embedded.Open(dir, embedded.Options{Env: opts.env, MinFreeBytes: opts.MinFreeBytes, Metrics: opts.Metrics, Logger: opts.Logger})
	if err != nil {
		return nil, err
	}
	e.Fatal.Notify(opts.OnFailure)
	return api.NewStore(e, api.StoreOptions{Timeout: opts.Timeout}), nil
}
