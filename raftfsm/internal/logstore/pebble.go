package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/lsm"
)

const (
	pebbleSuffix = ".pebble" // appended to the log's path to name the database's directory

	// Small memtables make small write-ahead logs, so Pebble starts to reuse them sooner. Syncing a
	// reused log is faster, because an overwrite need not wait for the filesystem's journal.
	memTableBytes = 4 << 20

	// An entry's key is entryPrefix and its index. Its value is a header of term, type and
	// checksum, followed by its data.
	entryPrefix = 'e'
	entryHeader = 8 + 1 + checksumSize

	putBack = "put back any file that was moved"
)

// pebbleLog keeps entries in a Pebble database of their own. An append costs one
// sync, where Bolt's costs two.
type pebbleLog struct {
	db    *lsm.DB
	fatal *disk.Fatal
}

func openPebbleLog(cfg Config, create bool) (_ *pebbleLog, err error) {
	dir := cfg.Path + pebbleSuffix
	if create {
		err = disk.MkdirAll(cfg.FS, dir)
	} else {
		// Check read-only first. Opened for writing, Pebble v2.1.7 would flush the write-ahead logs
		// that it finds (open.go:534), and a missing one could then never be put back.
		err = lsm.Read(cfg.FS, dir, true, func(db *pebble.DB) error { return (&pebbleLog{db: &lsm.DB{DB: db}}).check(cfg) })
	}
	if err != nil {
		return nil, err
	}
	opts := &pebble.Options{
		FS: cfg.FS, ErrorIfNotExists: !create,
		CacheSize: 8 * memTableBytes, MemTableSize: memTableBytes, MemTableStopWritesThreshold: 4,
	}
	opts.Levels[0].BlockSize = 64 << 10
	opts.TargetFileSizes[0] = 2 * memTableBytes
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	db, err := lsm.Open(dir, opts, cfg.Fatal, cfg.Logger)
	if err != nil {
		return nil, err
	}
	l := &pebbleLog{db: db, fatal: cfg.Fatal}
	if create {
		if err := l.db.Set([]byte(ownerKey), []byte(cfg.NodeID), pebble.Sync); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	return l, nil
}

// check returns an error unless the log belongs to this node, has no gap after the snapshot, and
// reaches the high-water mark.
func (l *pebbleLog) check(cfg Config) error {
	if err := l.checkOwner(cfg.NodeID); err != nil {
		return err
	}
	last, err := l.LastIndex()
	if err != nil {
		return err
	}
	iter, err := l.iterFrom(cfg.SnapshotIndex + 1)
	if err != nil {
		return err
	}
	next := cfg.SnapshotIndex + 1
	for iter.First(); iter.Valid() && indexOf(iter.Key()) == next; iter.Next() {
		next++
	}
	if err := iter.Close(); err != nil {
		return err
	}
	if next <= last {
		return fmt.Errorf("it is damaged: entry %d, or the snapshot before it, is missing; %s", next, putBack)
	}
	if err := disk.CheckHighWater(cfg.FS, cfg.Path+highWaterSuffix, last); err != nil {
		return fmt.Errorf("%w; %s", err, putBack)
	}
	return nil
}

func (l *pebbleLog) checkOwner(nodeID string) error {
	owner, closer, err := l.db.Get([]byte(ownerKey))
	if errors.Is(err, pebble.ErrNotFound) {
		return errors.New("it is damaged: its start is missing; " + putBack)
	} else if err != nil {
		return err
	}
	defer closer.Close()
	if string(owner) != nodeID {
		return errNotOurs
	}
	return nil
}

// Close first flushes all entries to tables. Pebble reports damage in a table, whereas it treats
// damage at the end of a write-ahead log as an unfinished write (see [disk.HighWater]).
func (l *pebbleLog) Close() (err error) {
	if l.fatal.Err() == nil {
		err = l.db.Flush()
	}
	return errors.Join(err, l.db.Close())
}

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte{entryPrefix}, index) }
func indexOf(key []byte) uint64    { return binary.BigEndian.Uint64(key[1:]) }

// iterFrom returns an iterator over the entries from index on.
func (l *pebbleLog) iterFrom(index uint64) (*pebble.Iterator, error) {
	return l.db.NewIter(&pebble.IterOptions{LowerBound: entryKey(index), UpperBound: entryKey(math.MaxUint64)})
}

func (l *pebbleLog) FirstIndex() (uint64, error) { return l.end((*pebble.Iterator).First) }
func (l *pebbleLog) LastIndex() (uint64, error)  { return l.end((*pebble.Iterator).Last) }

// end returns the index of the entry that seek finds, or zero if the log is empty.
func (l *pebbleLog) end(seek func(*pebble.Iterator) bool) (index uint64, _ error) {
	iter, err := l.iterFrom(0)
	if err != nil {
		return 0, err
	}
	if seek(iter) {
		index = indexOf(iter.Key())
	}
	return index, iter.Close()
}

func (l *pebbleLog) GetLog(index uint64, log *raft.Log) error {
	value, closer, err := l.db.Get(entryKey(index))
	if errors.Is(err, pebble.ErrNotFound) {
		return raft.ErrLogNotFound
	} else if err != nil {
		return err
	}
	defer closer.Close()
	if len(value) < entryHeader {
		return fmt.Errorf("entry %d is cut short; %s", index, remedy)
	}
	rest := bytes.Clone(value[9:]) // after the term and the type
	*log = raft.Log{
		Index: index, Term: binary.BigEndian.Uint64(value), Type: raft.LogType(value[8]),
		Extensions: rest[:checksumSize], Data: rest[checksumSize:],
	}
	return nil
}

// StoreLogs does not store AppendedAt, which only Raft's metrics read.
func (l *pebbleLog) StoreLogs(logs []*raft.Log) error {
	batch := l.db.NewBatch()
	for _, log := range logs {
		key := entryKey(log.Index)
		set := batch.SetDeferred(len(key), entryHeader+len(log.Data))
		copy(set.Key, key)
		header := append(binary.BigEndian.AppendUint64(set.Value[:0], log.Term), byte(log.Type))
		copy(set.Value[len(header):], log.Extensions)
		copy(set.Value[entryHeader:], log.Data)
		if err := set.Finish(); err != nil {
			return err
		}
	}
	l.db.Writing.Lock()
	defer l.db.Writing.Unlock()
	return errors.Join(batch.Commit(pebble.Sync), batch.Close())
}

// DeleteRange also flushes, for two reasons. Pebble frees the space only once the deletion is in a
// table. And if the write-ahead log that holds the deletion were lost while the next one survived,
// the deleted entries would reappear among the ones that replaced them.
func (l *pebbleLog) DeleteRange(from, to uint64) error {
	flushed, err := l.deleteAndStartFlush(from, to)
	if err == nil {
		<-flushed
	}
	return err
}

func (l *pebbleLog) deleteAndStartFlush(from, to uint64) (flushed <-chan struct{}, _ error) {
	l.db.Writing.Lock()
	defer l.db.Writing.Unlock()
	if err := l.db.DeleteRange(entryKey(from), entryKey(to+1), pebble.Sync); err != nil {
		return nil, err
	}
	return l.db.AsyncFlush()
}
