package raftfsm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/raftfsm/internal/logstore"
	"github.com/onceward/onceward/raftfsm/internal/members"
	"github.com/onceward/onceward/raftfsm/internal/snapshot"
)

// Check is [engine.Check] for a directory of any kind. If the directory is a node's, Check also
// reads the snapshot and every entry of the log. After a crash it first puts the log in order, as a
// start would. The summary's index and time are then those of the last entry.
func Check(ctx context.Context, dir string) (api.Summary, error) { return check(ctx, dir, true) }

func check(ctx context.Context, dir string, snapshotToo bool) (api.Summary, error) {
	summary, err := engine.Check(ctx, dir)
	if err != nil {
		return api.Summary{}, err
	}
	err = offline(dir, func(n *node) error {
		if n.dir.Identity().LogStore == "" {
			return nil
		}
		if err := members.CheckState(n.dir); err != nil {
			return err
		}
		snapshots, err := snapshot.Open(n.opts.Env.FS, n.dir.Path(snapshotsDir), n.fatal)
		if err != nil {
			return err
		}
		newest := snapshots.Newest()
		if newest != nil && snapshotToo {
			if err := newest.Check(ctx); err != nil {
				return fmt.Errorf("check the snapshot in %s: %w", dir, err)
			}
		}
		log, err := logstore.Open(n.logConfig(n.dir.Identity(), newest))
		if err != nil {
			return err
		}
		defer log.Close()
		err = eachEntry(ctx, log, newest, func(entry driver.Entry) error {
			summary.Index, summary.Now = max(summary.Index, entry.Index), max(clock.Of(summary.Now), entry.Stamp).UTC()
			return nil
		})
		if err != nil {
			return fmt.Errorf("check the log in %s: %w", dir, err)
		}
		return nil
	})
	if err != nil {
		return api.Summary{}, err
	}
	return summary, nil
}

// Recover takes the directory of a stopped node out of a cluster that has lost its quorum for good,
// and leaves it as [engine.Restore] would: the start of a new store. Of several survivors, choose
// the one whose [Check] has the latest time.
//
// Recover keeps every entry that the node has, whether or not the node knew it to be committed.
// Whatever the other nodes answered after [api.Summary.Now] is lost, so the store grants no key
// until [api.Admin.Resume]. If Recover is cut short, call it again.
//
// It also accepts a standalone directory, for when an old copy is all that is left of one.
func Recover(ctx context.Context, dir string) (api.Summary, error) {
	// Skip the snapshot. If recovery needs it, it becomes the state, which is checked at the end.
	before, err := check(ctx, dir, false)
	if err != nil {
		return api.Summary{}, err
	}
	err = offline(dir, func(n *node) error {
		id := n.dir.Identity()
		switch {
		case id.Mode == datadir.Restored:
			return fmt.Errorf("%s has been restored or recovered already; start it", dir)
		case id.Mode == datadir.Standalone:
			return n.dir.Reset(datadir.Restored)
		case before.Index == 0 && n.hasNoSnapshot():
			return fmt.Errorf("%s has no entries: it has been emptied, or its cluster was never used; recover from another node", dir)
		}
		// The node is about to apply entries that may never have committed, so it must never rejoin
		// its cluster, even if we are cut short.
		id.Mode = datadir.Recovering
		if err := cmp.Or(n.dir.Save(id), ctx.Err()); err != nil {
			return err
		}
		if err := n.applyAll(ctx); err != nil {
			return err
		}
		if err := n.dir.Reset(datadir.Restored); err != nil {
			return err
		}
		return errors.Join(logstore.Remove(n.opts.Env.FS, n.dir.Path(logFile)), n.opts.Env.FS.RemoveAll(n.dir.Path(snapshotsDir)))
	})
	if err != nil {
		return api.Summary{}, err
	}
	after, err := engine.Check(ctx, dir)
	after.Cluster = before.Cluster
	return after, err
}

// offline runs f on a node that has only its directory.
func offline(path string, f func(*node) error) error {
	dir, err := datadir.Existing(path)
	if err != nil {
		return err
	}
	n := &node{dir: dir, fatal: disk.NewFatal(), opts: Options{Env: env.System(), Logger: slog.New(slog.DiscardHandler)}}
	return errors.Join(n.fatal.Run(func() error { return f(n) }), dir.Close())
}

func (n *node) hasNoSnapshot() bool {
	names, _ := n.opts.Env.FS.List(n.dir.Path(snapshotsDir))
	return len(names) == 0
}

// applyAll applies every entry of the log, committed or not.
func (n *node) applyAll(ctx context.Context) error {
	s, err := n.openStorage(n.dir.Identity(), false, nil)
	if err != nil {
		return err
	}
	err = s.finishInstall()
	if err == nil {
		err = eachEntry(ctx, s.log, s.snapshots.Newest(), func(entry driver.Entry) error {
			entry.Unawaited = true
			_, err := s.machine.Apply(entry)
			return err
		})
	}
	return errors.Join(err, s.close())
}

// eachEntry reads the whole log, and passes on the commands that follow the snapshot.
func eachEntry(ctx context.Context, log raft.LogStore, after *snapshot.Snapshot, use func(driver.Entry) error) error {
	first, _ := log.FirstIndex() // the log store never returns an error here; see logstore
	last, _ := log.LastIndex()
	var covered, term uint64
	if after != nil {
		covered, term = after.Index, after.Term
	}
	for index := min(max(first, 1), covered+1); index <= last && ctx.Err() == nil; index++ {
		var logged raft.Log
		err := log.GetLog(index, &logged)
		if err != nil && index > covered {
			return fmt.Errorf("entry %d of the Raft log: %w", index, err)
		}
		// An entry with a lower term than the snapshot's is from the tail of an old log, which a
		// received snapshot has overruled.
		if index <= covered || logged.Term < term || logged.Type != raft.LogCommand {
			continue
		}
		entry, err := driver.DecodeEntry(index, logged.Data, driver.LatestVersion)
		if err != nil {
			return fmt.Errorf("entry %d of the Raft log cannot be read: %w", index, err)
		}
		if err := use(entry); err != nil {
			return err
		}
	}
	return ctx.Err()
}
