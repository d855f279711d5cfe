package state

import (
	"context"
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/proto/clock"
)

// Position is the part of the state that says how far the machine has come.
type Position struct {
	Index      uint64        // of the last entry applied
	Clock      clock.Time    // the highest stamp of any entry so far
	NextExpiry clock.Time    // no stored record expires earlier
	Version    rules.Version // of the rules that decide the next entry
	Paused     bool          // see [Config.Restored]

	LastEvent  uint64     // the id of the latest event
	ScrubIndex uint64     // of the last entry that ordered a scrub
	ScrubDue   clock.Time // when to order the next; zero until an entry of version 2 has been applied
}

// Config says where and how a machine keeps its state.
type Config struct {
	Dir string
	FS  vfs.FS

	// Create permits starting from nothing. Without it, missing state is an
	// error: an empty store would grant every key again.
	Create bool

	// Restored is set, to the wall clock's time, if the state is a copy that may lack later
	// entries. The machine is then durably paused: it refuses to start any work until an entry
	// resumes it. It also grants no token below this time, because the original store may have
	// granted those.
	Restored clock.Time

	// Sync makes each entry durable before Apply returns, as the embedded store needs. Without it a
	// crash loses the latest entries, and the Raft log must apply them again.
	Sync bool

	// OnSync, if set, is called once an entry is durable, and before any reader sees it.
	// An error stops the machine.
	OnSync func(index uint64) error

	Fatal  *disk.Fatal // receives the first storage error
	Logger *slog.Logger

	// Space, if set, tells the machine whether a compaction would fit on the disk.
	Space *disk.Space

	// OnReclaim, if set, is called after a compaction has dropped much expired data. Older
	// checkpoints still link the old tables, so the space is free only once they are replaced.
	OnReclaim func()

	// OnScrub is called once the machine's own files have been scrubbed for the entry at index. It must
	// rid the node's other files of all that came before that entry, and return soon after ctx ends.
	// If it is nil, the machine does not scrub.
	OnScrub func(ctx context.Context, index uint64) error
}

// HighWater returns the path of the high-water mark, which only a machine with Sync has.
func (c Config) HighWater() string { return c.FS.PathJoin(c.Dir, "highwater") }

// PausedReason tells a caller or an operator why a store is paused, and what to do.
const PausedReason = "the store was restored or recovered, and may not know of keys that have run, so it grants none; " +
	"mark those keys, and then run: onceward resume"
