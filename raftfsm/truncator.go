package raftfsm

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/raftfsm/internal/transport"
)

const (
	// entryOverhead is what an entry counts for beyond its data, so that a log
	// of tiny entries is truncated too.
	entryOverhead = 1 << 10

	// The log always keeps minTrailing entries. That is more than a deposed leader can have left
	// uncommitted, and more than one append carries.
	minTrailing = 2 * transport.EntriesPerAppend

	// A snapshot waits for a follower that is catching up, until the log has
	// grown this many times as far as it usually may.
	maxPostponement = 16
	postponeStep    = 50 * time.Millisecond

	snapshotRetryPause = time.Second
)

// truncator takes a snapshot whenever the log has grown by a number of bytes, after which Raft
// truncates the log. Raft's own schedule and its trailing log count entries (hashicorp/raft v1.7.3,
// snapshot.go:119 and 234), but one of our entries may be 20 bytes or 8 MiB.
type truncator struct {
	limit          int64
	bytes, entries atomic.Int64 // applied since the last snapshot
	wanted         chan struct{}

	cutAt atomic.Uint64 // If it is set, a scrub is waiting until the log has no entry before this one.
}

// count notes an applied entry, and asks for a snapshot if that entry takes the log past the limit.
func (t *truncator) count(size int) {
	t.entries.Add(1)
	added := int64(size) + entryOverhead
	total := t.bytes.Add(added)
	if total >= t.limit && total-added < t.limit {
		t.request()
	}
}

// request asks for a snapshot. The engine also calls it after a large sweep, because the last
// snapshot's hard links keep the swept data on disk.
func (t *truncator) request() {
	select {
	case t.wanted <- struct{}{}:
	default:
	}
}

func (t *truncator) run(ctx context.Context, r *replica) {
	for {
		select {
		case <-t.wanted:
		case <-ctx.Done():
			return
		}
		if err := t.snapshot(ctx, r); err != nil && ctx.Err() == nil {
			r.node.opts.Logger.Warn("a snapshot failed, and will be tried again", "error", err)
			t.request()
			backoff.Sleep(ctx, snapshotRetryPause)
		}
	}
}

// snapshot takes a snapshot, and has Raft keep about half the limit's worth of entries behind it.
func (t *truncator) snapshot(ctx context.Context, r *replica) error {
	cfg := r.raft.ReloadableConfig()
	entrySize := max(t.bytes.Load()/max(t.entries.Load(), 1), entryOverhead)
	cfg.TrailingLogs = uint64(max(minTrailing, t.limit/2/entrySize))
	if cutAt := t.cutAt.Load(); cutAt != 0 {
		cfg.TrailingLogs = min(cfg.TrailingLogs, max(r.raft.LastIndex(), cutAt+minTrailing)-cutAt)
	}
	if err := r.raft.ReloadConfig(cfg); err != nil {
		return err
	}
	for r.transport.WouldStrand(cfg.TrailingLogs) && t.bytes.Load()/maxPostponement < t.limit {
		if !backoff.Sleep(ctx, postponeStep) {
			return ctx.Err()
		}
	}
	t.entries.Store(0)
	t.bytes.Store(0)
	return r.wait(r.raft.Snapshot())
}
