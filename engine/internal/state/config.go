package state

import (
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/proto/clock"
)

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

	Fatal  *disk.Fatal
	Logger *slog.Logger

	// Space, if set, keeps the machine from filling its disk in order to free some.
	Space *disk.Space

	// OnReclaim, if set, is called after much swept data has been compacted
	// away. Older checkpoints still hold its space.
	OnReclaim func()
}

// HighWater returns where a machine that syncs has its high-water mark.
func (c Config) HighWater() string { return c.FS.PathJoin(c.Dir, "highwater") }

// PausedReason tells a caller or an operator why a store is paused, and what to do.
const PausedReason = "the store was restored or recovered, and may not know of keys that have run, so it grants none; " +
	"mark those keys, and then run: onceward resume"
