package engine

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/engine/internal/timekeeper"
	"github.com/onceward/onceward/internal/base/backup"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/datadir"
)

// Restore writes a backup, from [api.Admin.Backup], into dir, which must be empty or missing. It
// streams the backup, so its memory use is bounded. If it fails, dir is recorded as an unfinished
// restore, so that it cannot pass for a new and empty store. Only another Restore accepts such a
// directory.
//
// The directory can then be opened by [Open], or by raftfsm.Open as one node of a new cluster whose
// other nodes start empty. Either way it is a new store, with a new id. It knows nothing of what
// happened after [api.Summary.Now], so it grants no key until [api.Admin.Resume] is called. Once it
// has been resumed under Open, it stays standalone.
func Restore(ctx context.Context, dir string, from io.Reader) (api.Summary, error) {
	return RestoreWith(ctx, dir, from, RestoreOptions{})
}

// RestoreOptions say which namespaces to restore. A backup that was made while a namespace was closed
// for a move needs one of them, so that the move cannot copy the whole store by mistake.
type RestoreOptions struct {
	// Namespaces are those to move. Each must have been closed when the backup was made. The new store
	// serves each only once it has been handed over, and refuses all others; see [api.Admin.Move].
	Namespaces []string

	// AllNamespaces restores the whole store, in place of one that is lost.
	AllNamespaces bool
}

// RestoreWith is [Restore] with options.
func RestoreWith(ctx context.Context, dir string, from io.Reader, opts RestoreOptions) (api.Summary, error) {
	if opts.AllNamespaces && len(opts.Namespaces) > 0 {
		return api.Summary{}, errors.New("restore either some namespaces or all of them")
	}
	d, err := datadir.Fresh(dir)
	if err != nil {
		return api.Summary{}, err
	}
	defer d.Close()
	r, err := backup.NewReader(bufio.NewReader(from))
	if err != nil {
		return api.Summary{}, err
	}
	summary, err := state.Load(ctx, offlineConfig(d), r, state.Part{Namespaces: opts.Namespaces, All: opts.AllNamespaces})
	if err == nil {
		err = timekeeper.Inherit(d, r.Head.ClockGap)
	}
	if err != nil {
		return api.Summary{}, errors.Join(err, d.DropState())
	}
	return summary, d.Reset(datadir.Restored)
}

// Check reads every record in dir, which must not be open, and changes nothing. It verifies each
// checksum, that the indexes agree with the records, and that no write is missing which is known to
// have been synced. For a node of a cluster, call raftfsm.Check, which covers the Raft log too.
func Check(ctx context.Context, dir string) (api.Summary, error) {
	d, err := datadir.Existing(dir)
	if err != nil {
		return api.Summary{}, err
	}
	defer d.Close()
	id := d.Identity()
	if id.Mode == datadir.Restoring {
		return api.Summary{}, d.Unfinished()
	}
	if id.StoreID() == "" {
		return api.Summary{}, fmt.Errorf("%s has no records: its store was never started, or has yet to join a cluster", dir)
	}
	if err := timekeeper.Check(d); err != nil {
		return api.Summary{}, err
	}
	summary, err := state.Check(ctx, offlineConfig(d))
	if err != nil {
		return api.Summary{}, fmt.Errorf("check the records in %s: %w", dir, err)
	}
	summary.Cluster = id.ClusterID
	return summary, nil
}

// offlineConfig returns the configuration for reading or filling the state of a closed directory.
func offlineConfig(d *datadir.Dir) state.Config {
	mode := d.Identity().Mode
	return state.Config{
		Dir: d.Path(datadir.StateDir), FS: vfs.Default,
		Sync:  mode == datadir.Standalone || mode == datadir.Restored, // These are the modes that have a journal.
		Fatal: disk.NewFatal(), Logger: slog.New(slog.DiscardHandler),
	}
}
