package lsm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
)

const scrubPoll = 10 * time.Millisecond

// Scrub returns once no file has a value that was replaced or deleted, in [from, to], before the call.
// Writes may go on meanwhile. It waits for every iterator that was open, since those keep the old tables.
func (db *DB) Scrub(ctx context.Context, from, to []byte) error {
	db.reuse.barred.Add(1)
	defer db.reuse.barred.Add(-1)
	if err := db.flush(); err != nil {
		return err
	}
	// Pebble keeps old write-ahead logs to write over, and takes the oldest at each flush (v2.1.7,
	// wal/standalone_manager.go:147). For now each is deleted instead.
	if !db.opts.DisableWAL {
		err := db.outlast(ctx, isWAL, func() ([]string, error) { return nil, db.flush() })
		if err != nil {
			return err
		}
	}
	// This takes every level down to the last, where a value meets whatever has replaced it. With
	// parallelize set, Pebble makes many small compactions of it, so the call ends soon after ctx does.
	if err := db.Compact(ctx, from, to, true); err != nil {
		return err
	}
	return db.outlast(ctx, func(name string) bool { return strings.HasSuffix(name, ".sst") }, db.liveTables)
}

func (db *DB) flush() error {
	db.Writing.Lock()
	flushed, err := db.AsyncFlush()
	db.Writing.Unlock()
	if err == nil {
		<-flushed
	}
	return err
}

func (db *DB) liveTables() (names []string, _ error) {
	levels, err := db.SSTables()
	for _, table := range slices.Concat(levels...) {
		names = append(names, fmt.Sprintf("%s.sst", table.BackingSSTNum))
	}
	return names, err
}

// outlast waits until each file of that kind which the directory has now is gone, or is one that step
// has returned.
func (db *DB) outlast(ctx context.Context, kind func(name string) bool, step func() (harmless []string, _ error)) error {
	names, err := db.opts.FS.List(db.dir)
	waiting := slices.DeleteFunc(names, func(name string) bool { return !kind(name) })
	for err == nil {
		var harmless []string
		if harmless, err = step(); err == nil {
			names, err = db.opts.FS.List(db.dir)
		}
		waiting = slices.DeleteFunc(waiting, func(name string) bool { return slices.Contains(harmless, name) || !slices.Contains(names, name) })
		if len(waiting) == 0 || !backoff.Sleep(ctx, scrubPoll) {
			break
		}
	}
	return cmp.Or(err, ctx.Err())
}
