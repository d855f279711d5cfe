package raftfsm

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// entryOverhead is what an entry counts for beyond its data, so that a log
	// of tiny entries is truncated too.
	entryOverhead = 1 << 10

	// minTrailing entries are always kept: more than a deposed leader can have
	// left uncommitted, or than one append carries.
	minTrailing = 2 * entriesPerAppend

	snapshotRetryPause = time.Second
)

// truncator takes snapshots, after which Raft truncates its log. Raft's own
// schedule counts entries, and an entry may be 20 bytes or 8 MiB.
type truncator struct {
	limit          int64
	bytes, entries atomic.Int64 // applied since the last snapshot
	wanted         chan struct{}
}

func newTruncator(limit int64) *truncator {
	return &truncator{limit: limit, wanted: make(chan struct{}, 1)}
}

func (t *truncator) count(size int) {
	t.entries.Add(1)
	if bytes := t.bytes.Add(int64(size) + entryOverhead); bytes >= t.limit && bytes-int64(size)-entryOverhead < t.limit {
		t.request()
	}
}

// request asks for a snapshot. A large sweep does too, since the last
// snapshot's hard links keep the swept data on disk.
func (t *truncator) request() {
	select {
	case t.wanted <- struct{}{}:
	default:
	}
}

func (t *truncator) run(ctx context.Context, r *raft.Raft, log *slog.Logger) {
	for {
		select {
		case <-t.wanted:
		case <-ctx.Done():
			return
		}
		if err := t.snapshot(r); err != nil && ctx.Err() == nil {
			log.Warn("a snapshot failed, and will be tried again", "error", err)
			t.request()
			select {
			case <-time.After(snapshotRetryPause):
			case <-ctx.Done():
			}
		}
	}
}

func (t *truncator) snapshot(r *raft.Raft) error {
	if entries, bytes := t.entries.Swap(0), t.bytes.Swap(0); entries > 0 {
		cfg := r.ReloadableConfig()
		cfg.TrailingLogs = uint64(max(minTrailing, t.limit/2/max(bytes/entries, entryOverhead)))
		if err := r.ReloadConfig(cfg); err != nil {
			return err
		}
	}
	return r.Snapshot().Error()
}
