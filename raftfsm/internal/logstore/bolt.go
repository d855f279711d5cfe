package logstore

import (
	"io"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

const (
	// deleteChunk is the most entries that one transaction deletes from the head of the log.
	// raft-boltdb v2.3.1 deletes a range key by key in a single transaction (bolt_store.go:244),
	// which blocks appends until it ends.
	deleteChunk = 256

	// Without a timeout, bbolt v1.4.3 waits for its file lock for ever (db.go:1276).
	lockTimeout = time.Second
)

// boltFile is the part of raft-boltdb that we use.
type boltFile = interface {
	raft.LogStore
	Get(key []byte) ([]byte, error)
	Set(key, value []byte) error
	Sync() error
	io.Closer
}

// boltStandIn is a simulated file system. Bolt maps its file into memory, so it cannot run on one,
// and the file system provides a model of it that syncs as the options say.
type boltStandIn interface {
	OpenBolt(raftboltdb.Options) (boltFile, error)
}

// openBolt opens the file at path. Unless create is set, the file must exist and be sound.
func openBolt(fs vfs.FS, path string, create bool) (boltFile, error) {
	opts := raftboltdb.Options{
		Path:                    path,
		MsgpackUseNewTimeFormat: true,
		BoltOptions: &bbolt.Options{
			Timeout:        lockTimeout,
			NoFreelistSync: true, // saves a write per append; Bolt rebuilds the list when it opens
			FreelistType:   bbolt.FreelistMapType,
		},
	}
	if simulated, ok := vfs.Root(fs).(boltStandIn); ok {
		return simulated.OpenBolt(opts)
	}
	if !create {
		if err := verifyFile(path); err != nil {
			return nil, err
		}
	}
	store, err := raftboltdb.New(opts)
	return &rewritable{opts: opts, store: store}, err
}

// boltLog keeps the entries in the same Bolt file as the term and the vote. The [Store] closes that
// file, so boltLog's Close does nothing.
type boltLog struct{ boltFile }

func (boltLog) Close() error { return nil }

// DeleteRange deletes the head of the log in chunks. It deletes a tail in one transaction, because
// a crash between two chunks would leave a gap in the log.
func (l boltLog) DeleteRange(from, to uint64) error {
	last, err := l.LastIndex()
	chunk := uint64(deleteChunk)
	if to >= last {
		chunk = to + 1
	}
	for next := from; err == nil && next <= to; next += chunk {
		err = l.boltFile.DeleteRange(next, min(next+chunk-1, to))
	}
	return err
}
