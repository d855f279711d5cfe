// Package machine is the boundary between the engine and a log that drives it.
// It is internal so that the boundary can move without breaking any program.
package machine

import (
	"context"
	"io"
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/base/backup"
	"github.com/onceward/onceward/internal/disk/diskspace"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/fault"
)

// Machine is the store's state machine. Its state is a function of the entries
// applied to it and of nothing else.
//
// A storage fault trips the latch, after which every method fails, and one in
// progress may never return. Call them on goroutines that can be left behind.
type Machine interface {
	// Apply executes an entry atomically and returns the results of each of
	// its batches. It skips an entry at or below the applied index, and returns
	// no results for it. It may keep the entry's operations, which must not change.
	// Calls of Apply and Restore must not overlap.
	Apply(Entry) ([][]api.Result, error)

	// Read answers batches at the applied clock, and changes nothing. An
	// operation that would have an effect gets the zero result. Once the answers
	// are many megabytes it stops, and returns only the batches so far, one at least.
	Read(batches [][]api.Op) ([][]api.Result, error)

	// MayReplay guesses, from memory alone, whether ops are all claims or marks
	// of committed keys.
	MayReplay(ops []api.Op) bool

	// List reads one page, at the applied clock.
	List(api.List) (api.Page, error)

	// Hash digests the first state whose index is at least the given one, and
	// waits for it if need be. It leaves the name to the caller.
	Hash(ctx context.Context, index uint64) (api.StateHash, error)

	// Backup writes the state that Hash would digest, under head, whose index and
	// time it fills in. If the state is replaced or closed meanwhile, it closes w.
	Backup(ctx context.Context, index uint64, head backup.Head, w *io.PipeWriter) error

	// Census counts what is stored, as it would stand at now.
	Census(now clock.Time) (Census, error)

	// Position returns how far the machine has come.
	Position() Position

	// WasDown reports whether t is in one of the store's latest downtimes. No answer of
	// this store has such a time, so one that has came from a copy that went further.
	WasDown(t clock.Time) bool

	// Checkpoint makes dir a durable copy of the state, from hard links. The
	// copy has applied at least the index that is returned.
	Checkpoint(dir string) (uint64, error)

	// Restore replaces the state with a checkpoint, atomically and durably.
	Restore(dir string) error

	Close() error
}

// Position is how far a machine has come.
type Position struct {
	Index      uint64
	Clock      clock.Time
	NextExpiry clock.Time // no stored record expires earlier
	Version    rules.Version
	Paused     bool
}

// Census is figures for an operator. No answer rests on them.
type Census struct {
	Pending, InDoubt int
	OldestInDoubt    clock.Time // counting those that a takeover has made pending
	Bytes            int64      // on disk
}

// Config says where and how a machine keeps its state.
type Config struct {
	Dir string
	FS  vfs.FS

	// Create permits starting from nothing. Without it, missing state is an
	// error: an empty store would grant every key again.
	Create bool

	// Restored, if set, says that the state is a copy that may lack later entries, and is
	// what the wall clock reads. The machine then durably refuses to start any work until an
	// entry resumes it, and grants no token below that time, since the original may have.
	Restored clock.Time

	// Sync makes Apply durable before it returns. Without it a crash loses the
	// latest entries, and the log must apply them again.
	Sync bool

	// OnSync, if set, is called once an entry is durable, and before any reader sees it.
	// An error stops the machine.
	OnSync func(index uint64) error

	Latch  *fault.Latch
	Logger *slog.Logger

	// Space, if set, keeps the machine from filling its disk in order to free some.
	Space *diskspace.Watch

	// OnReclaim, if set, is called after much swept data has been compacted
	// away. Older checkpoints still hold its space.
	OnReclaim func()
}

// HighWater returns where a machine that syncs has its high-water mark.
func (c Config) HighWater() string { return c.FS.PathJoin(c.Dir, "highwater") }

// PausedReason tells a caller or an operator why a store is paused, and what to do.
const PausedReason = "the store was restored or recovered, and may not know of keys that have run, so it grants none; " +
	"mark those keys, and then run: onceward resume"
