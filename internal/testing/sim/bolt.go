package sim

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/onceward/onceward/internal/disk"
)

// boltState is what a Bolt file holds after some transaction. A later transaction may append to
// logs, but changes nothing else in place.
type boltState struct {
	values map[string][]byte
	logs   []raft.Log // in the order of their indexes
}

// clip returns the state for a copy of the disk, which must not append to the same array.
func (s boltState) clip() boltState { return boltState{s.values, slices.Clip(s.logs)} }

func (s boltState) search(index uint64) (place int, found bool) {
	return slices.BinarySearchFunc(s.logs, index, func(log raft.Log, index uint64) int { return cmp.Compare(log.Index, index) })
}

// bolt stands in for raft-boltdb. Each change is one atomic transaction, which counts as a write
// and a sync of the file. The tests of package logstore show that the real file is synced so.
type bolt struct {
	*file
	noSync  bool
	writing disk.Mutex
}

// BoltFile is the part of raft-boltdb that the log store uses.
type BoltFile = interface {
	raft.LogStore
	Get(key []byte) ([]byte, error)
	Set(key, value []byte) error
	Sync() error
	io.Closer
}

// OpenBolt returns a stand-in for [raftboltdb.New], which cannot run on a simulated disk.
func (d *Disk) OpenBolt(opts raftboltdb.Options) (BoltFile, error) {
	f, err := d.OpenReadWrite(opts.Path, "")
	if err != nil {
		return nil, err
	}
	return &bolt{file: f.(*file), noSync: opts.NoSync}, nil
}

// update commits a transaction that adds about size bytes.
func (b *bolt) update(size int, change func(*boltState)) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	err := b.disk.do(errorfs.OpFileWrite, b.name, func() error {
		if int64(size) > b.disk.free {
			return syscall.ENOSPC
		}
		b.disk.free -= int64(size)
		change(&b.inode.bolt)
		return nil
	})
	if err != nil || b.noSync {
		return err
	}
	return b.Sync()
}

func (b *bolt) state() boltState {
	b.disk.mu.Lock()
	defer b.disk.mu.Unlock()
	return b.inode.bolt
}

func (b *bolt) FirstIndex() (uint64, error) {
	if logs := b.state().logs; len(logs) > 0 {
		return logs[0].Index, nil
	}
	return 0, nil
}

func (b *bolt) LastIndex() (uint64, error) {
	if logs := b.state().logs; len(logs) > 0 {
		return logs[len(logs)-1].Index, nil
	}
	return 0, nil
}

func (b *bolt) GetLog(index uint64, log *raft.Log) error {
	s := b.state()
	place, found := s.search(index)
	if !found {
		return raft.ErrLogNotFound
	}
	*log = s.logs[place]
	return nil
}

func (b *bolt) StoreLog(log *raft.Log) error { return b.StoreLogs([]*raft.Log{log}) }

func (b *bolt) StoreLogs(logs []*raft.Log) error {
	size := 0
	for _, log := range logs {
		size += len(log.Data)
	}
	return b.update(size, func(s *boltState) {
		for _, log := range logs {
			place, _ := s.search(log.Index)
			after, _ := s.search(log.Index + 1)
			if place == len(s.logs) {
				s.logs = append(s.logs, *log)
			} else {
				s.logs = slices.Concat(s.logs[:place], []raft.Log{*log}, s.logs[after:])
			}
		}
	})
}

func (b *bolt) DeleteRange(from, to uint64) error {
	return b.update(0, func(s *boltState) {
		s.logs = slices.DeleteFunc(slices.Clone(s.logs), func(log raft.Log) bool { return from <= log.Index && log.Index <= to })
	})
}

func (b *bolt) Set(key, value []byte) error {
	return b.update(len(value), func(s *boltState) {
		values := map[string][]byte{}
		maps.Copy(values, s.values)
		values[string(key)], s.values = slices.Clone(value), values
	})
}

func (b *bolt) Get(key []byte) ([]byte, error) {
	value, ok := b.state().values[string(key)]
	if !ok {
		return nil, raftboltdb.ErrKeyNotFound
	}
	return slices.Clone(value), nil
}
