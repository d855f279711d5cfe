// Package embedded is the backend of a store in this process: a pipeline on a log that has one copy.
// Package engine runs it on a real disk, and package oncetest in memory.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/pipeline"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/engine/internal/timekeeper"
	"github.com/onceward/onceward/internal/base/backup"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/metrics"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/fault"
)

const nodeName = "standalone"

// Backend is the [api.Backend] of a store in this process.
type Backend struct {
	*pipeline.Pipeline
	dir *datadir.Dir
	log *localLog

	// identityMu is held to change the directory's identity, and to set closed, so that the
	// identity is never written after Close.
	identityMu sync.Mutex
	closed     atomic.Bool
}

// Options are those of package engine, and the computer to run on. All may be left out.
type Options struct {
	Env          *env.Env
	MinFreeBytes int64
	Metrics      prometheus.Registerer
	Logger       *slog.Logger
}

// Open opens the store in dir, creating it if dir is missing or empty.
func Open(dir string, opts Options) (*Backend, error) {
	opts.Env, opts.Logger = cmp.Or(opts.Env, env.System()), cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	d, err := datadir.Open(opts.Env, dir, datadir.Standalone)
	if err != nil {
		return nil, err
	}
	e, err := start(d, opts)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	// A restored directory becomes standalone only when it is resumed. Until then it may
	// still bootstrap a cluster.
	if d.Identity().Mode != datadir.Restored {
		err = e.becomeStandalone()
	}
	err = errors.Join(err, d.Upgrade(), e.Meters.Register(e.Status))
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func start(dir *datadir.Dir, opts Options) (*Backend, error) {
	id := dir.Identity()
	cfg := state.Config{
		Dir: dir.Path(datadir.StateDir), FS: opts.Env.FS, Create: id.StoreID() == "", Sync: true,
		Fatal: disk.NewFatal(), Logger: opts.Logger, Space: disk.WatchSpace(opts.Env.FS, dir.Path(""), opts.MinFreeBytes, opts.Logger),
		OnScrub: func(context.Context, uint64) error { return nil }, // The journal is in the machine's own files.
	}
	if id.Mode == datadir.Restored {
		cfg.Restored = clock.Of(opts.Env.Clocks.Wall())
	}
	keeper, err := timekeeper.Open(dir, opts.Env.Clocks, cfg.Fatal)
	if err != nil {
		return nil, err
	}
	log, err := openLocalLog(cfg, keeper, metrics.New(opts.Metrics))
	if err != nil {
		return nil, err
	}
	return &Backend{dir: dir, log: log, Pipeline: pipeline.New(pipeline.Config{
		Log: log, Machine: log.machine, Clock: keeper, Fatal: cfg.Fatal, Logger: cfg.Logger, Meters: log.meters, Space: cfg.Space,
		StoreID: cmp.Or(id.StoreID(), dir.NewID()), Writers: 1, Readers: runtime.GOMAXPROCS(0),
		Scrubbed: func(context.Context) map[string]uint64 { return map[string]uint64{nodeName: log.machine.Scrubbed()} },
	})}, nil
}

// Execute implements [api.Backend].
func (e *Backend) Execute(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	return e.Meters.Call(ops, func() ([]api.Result, error) { return e.Pipeline.Execute(ctx, ops) })
}

// Identity implements [api.Backend].
func (e *Backend) Identity() api.Identity {
	return api.Identity{Cluster: e.dir.Identity().StoreID(), Name: nodeName, Role: api.RoleStandalone}
}

// Status implements [api.Backend].
func (e *Backend) Status(context.Context) (api.Status, error) {
	if e.closed.Load() {
		return api.Status{}, fault.Closed()
	}
	id := e.Identity()
	status := api.Status{Identity: id, Leader: id.Name, Members: []api.Member{{Name: id.Name, ID: e.dir.Identity().NodeID, Voter: true}}}
	status.Problem = strings.Join(e.Describe(&status), "; ")
	if err := e.Fatal.Err(); err != nil {
		status.Problem = err.Error()
	}
	return status, nil
}

// Backup serves [api.Admin.Backup].
func (e *Backend) Backup(ctx context.Context, w *io.PipeWriter) error {
	// Log the time first, so that the backup is dated now, and not at the last write.
	if err := e.Tick(ctx); err != nil {
		return fault.OfRead(err)
	}
	return e.Pipeline.Backup(ctx, 0, backup.Head{Cluster: e.Identity().Cluster, ClockGap: e.Clock.Read().Gap()}, w)
}

// StateHash serves [api.Admin.StateHash].
func (e *Backend) StateHash(ctx context.Context, index uint64) (api.StateHash, error) {
	hash, err := e.Hash(ctx, index)
	hash.Name = e.Identity().Name
	return hash, err
}

// Resume ends the pause of a restored store. That also makes the directory a standalone store for
// good, so it can no longer start a cluster.
func (e *Backend) Resume(ctx context.Context) error {
	if err := e.becomeStandalone(); err != nil {
		return fault.Unavailable("%w", err)
	}
	return e.Pipeline.Resume(ctx)
}

// Request implements the backend of [api.Store.Request]. Closing a namespace, or a ticket, names the store
// by its id, which a restored directory would change by starting a cluster. So these too make it standalone.
func (e *Backend) Request(ctx context.Context, request api.Request) (any, error) {
	reply, err := e.Pipeline.Request(ctx, request)
	if move, ok := request.(api.Move); ok && move.Action != api.MoveOpen && err == nil {
		if err := e.becomeStandalone(); err != nil {
			return nil, fault.Unknown("%w", err)
		}
	}
	return reply, err
}

// becomeStandalone records in a new or restored directory that it is a standalone store, and gives
// the store its id.
func (e *Backend) becomeStandalone() error {
	e.identityMu.Lock()
	defer e.identityMu.Unlock()
	id := e.dir.Identity()
	if id.ClusterID != "" || e.closed.Load() {
		return nil
	}
	id.Mode, id.ClusterID = datadir.Standalone, e.StoreID
	return e.dir.Save(id)
}

// Close implements [api.Backend].
func (e *Backend) Close() error {
	e.identityMu.Lock()
	e.closed.Store(true)
	e.identityMu.Unlock()
	e.Meters.Unregister()
	return e.Fatal.Close(func() error {
		e.Pipeline.Close()
		return errors.Join(e.log.close(), e.dir.Close())
	})
}
