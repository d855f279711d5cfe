package logstore

import (
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

const (
	// deleteChunk is how many entries one transaction truncates. Bolt deletes
	// them one by one, and blocks appends meanwhile.
	deleteChunk = 256

	lockTimeout = time.Second // by default Bolt waits for its file lock for ever
)

func openBolt(path string) (*raftboltdb.BoltStore, error) {
	return raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		MsgpackUseNewTimeFormat: true,
		BoltOptions: &bbolt.Options{
			Timeout:        lockTimeout,
			NoFreelistSync: true, // the list is rebuilt on opening
			FreelistType:   bbolt.FreelistMapType,
		},
	})
}

// boltLog keeps entries beside the term and vote, whose owner closes the file.
type boltLog struct{ *raftboltdb.BoltStore }

func (boltLog) Close() error { return nil }

// DeleteRange deletes the head of the log in chunks. A tail goes at once, since a
// crash between chunks would leave a gap.
func (l boltLog) DeleteRange(from, to uint64) error {
	last, err := l.LastIndex()
	chunk := uint64(deleteChunk)
	if to >= last {
		chunk = to + 1
	}
	for next := from; err == nil && next <= to; next += chunk {
		err = l.BoltStore.DeleteRange(next, min(next+chunk-1, to))
	}
	return err
}
