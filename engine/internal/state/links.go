package state

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/internal/disk"
)

// Links show that no write is missing from the middle of Pebble's write-ahead logs.
// Pebble replays the logs that it finds, so if an older one is lost, a later write
// would give the state its proper index, without the records that came between.
//
// Each write of a machine that syncs replaces the last one's link with its own, and
// the first also leaves link 0 for good. A lost write leaves a third link, or no link 0.

const logRemedy = "if a .log file has been moved, put it back, or else restore a backup"

var errLostWrite = errors.New("it is damaged: one of its .log files is missing or cut short; " + logRemedy)

// checkNoneLost fails if db lacks a write, in the middle of its logs or at their end.
func checkNoneLost(db *pebble.DB, cfg Config) error {
	if _, err := lastLink(db); err != nil {
		return err
	}
	index, err := lastEntry(db)
	if err != nil {
		return err
	}
	if err := disk.CheckHighWater(cfg.FS, cfg.HighWater(), index); err != nil {
		return fmt.Errorf("%w; %s", err, logRemedy)
	}
	return nil
}

// link adds to a write the change from the link at last, or from none if that is zero.
func (w *writer) link(last, next uint64) {
	if last == 0 {
		w.check(w.batch.Set(linkKey(0), nil, nil))
	} else {
		w.check(w.batch.SingleDelete(linkKey(last), nil)) // each was set once
	}
	w.check(w.batch.Set(linkKey(next), nil, nil))
}

// lastLink returns the index of the last write that left one, if none has been lost.
func lastLink(db *pebble.DB) (uint64, error) {
	iter, err := db.NewIter(&pebble.IterOptions{LowerBound: linkKey(0), UpperBound: linkSpace.end()})
	if err != nil {
		return 0, err
	}
	var links []uint64
	for iter.First(); iter.Valid(); iter.Next() {
		links = append(links, binary.BigEndian.Uint64(iter.Key()[1:]))
	}
	switch err := iter.Close(); {
	case err != nil || len(links) == 0:
		return 0, err
	case len(links) != 2 || links[0] != 0:
		return 0, errLostWrite
	}
	return links[1], nil
}
