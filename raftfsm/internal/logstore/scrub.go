package logstore

import (
	"context"
	"errors"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/onceward/onceward/internal/disk"
)

// Scrub returns once no file has the data of an entry that has been deleted. It fails only if ctx ends.
func (s *Store) Scrub(ctx context.Context) error {
	s.deleting.Lock() // A deletion that has begun may have large entries' files still to remove.
	first, _ := s.FirstIndex()
	s.deleting.Unlock()
	_ = s.must(func() error {
		if err := s.entries.scrub(ctx, first); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
	return ctx.Err()
}

func (l *pebbleLog) scrub(ctx context.Context, first uint64) error {
	return l.db.Scrub(ctx, entryKey(0), entryKey(first))
}

func (l boltLog) scrub(context.Context, uint64) error {
	if file, onDisk := l.boltFile.(*rewritable); onDisk {
		return file.rewrite()
	}
	return nil
}

// rewritable is a Bolt file that can be replaced while it is in use. Bolt keeps deleted data in its
// free pages until it needs them, which may be never.
type rewritable struct {
	opts raftboltdb.Options

	mu    disk.Mutex // It is held for reading to use the store, and for writing to replace it.
	store *raftboltdb.BoltStore
}

// rewrite replaces the file with a copy of what is live in it. Appends wait meanwhile, so call it when
// the log has just been cut.
func (f *rewritable) rewrite() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	temp := f.opts.Path + disk.TempSuffix
	if err := errors.Join(f.store.Close(), os.RemoveAll(temp)); err != nil {
		return err
	}
	if err := f.copyTo(temp); err != nil {
		return err
	}
	if err := disk.Rename(vfs.Default, temp, f.opts.Path); err != nil {
		return err
	}
	store, err := raftboltdb.New(f.opts)
	if err == nil {
		f.store = store
	}
	return err
}

// copyTo makes a durable copy, since Bolt syncs each transaction.
func (f *rewritable) copyTo(path string) error {
	const transactionBytes = 16 << 20
	from, err := bbolt.Open(f.opts.Path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := bbolt.Open(path, 0o600, f.opts.BoltOptions)
	if err != nil {
		return err
	}
	return errors.Join(bbolt.Compact(to, from, transactionBytes), to.Close())
}

func (f *rewritable) use() (unlock func()) {
	f.mu.RLock()
	return f.mu.RUnlock
}

func (f *rewritable) FirstIndex() (uint64, error) { defer f.use()(); return f.store.FirstIndex() }
func (f *rewritable) LastIndex() (uint64, error)  { defer f.use()(); return f.store.LastIndex() }
func (f *rewritable) StoreLog(l *raft.Log) error  { return f.StoreLogs([]*raft.Log{l}) }
func (f *rewritable) Sync() error                 { defer f.use()(); return f.store.Sync() }
func (f *rewritable) Close() error                { defer f.use()(); return f.store.Close() }

func (f *rewritable) Get(key []byte) ([]byte, error) { defer f.use()(); return f.store.Get(key) }
func (f *rewritable) Set(key, value []byte) error    { defer f.use()(); return f.store.Set(key, value) }
func (f *rewritable) StoreLogs(l []*raft.Log) error  { defer f.use()(); return f.store.StoreLogs(l) }

func (f *rewritable) GetLog(index uint64, log *raft.Log) error {
	defer f.use()()
	return f.store.GetLog(index, log)
}

func (f *rewritable) DeleteRange(from, to uint64) error {
	defer f.use()()
	return f.store.DeleteRange(from, to)
}
