package state

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/internal/disk"
)

// Link keys detect a batch that is missing from the middle of Pebble's write-ahead logs.
//
// Pebble v2.1.7 replays whichever logs it finds (open.go:496), and does not notice that an older
// one is gone. A later batch would then give the state its proper index, but without the records in
// between, and those keys would be granted again.
//
// So each batch of an embedded store deletes the link key of the batch before it, and sets its own.
// The very first batch also sets link 0, which stays. A sound database therefore has exactly two
// links, or none. A lost batch leaves a third link, or no link 0.

const logRemedy = "if a .log file has been moved, put it back, or else restore a backup"

var errLostWrite = errors.New("it is damaged: one of its .log files is missing or cut short; " + logRemedy)

// checkNoneLost fails if db lacks a write. The links show a loss in the middle of its logs, and the
// high-water mark shows one at their end.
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

// link replaces the link key at index last with one at next. last is zero for the first batch.
func (w *writer) link(last, next uint64) {
	if last == 0 {
		w.check(w.batch.Set(linkKey(0), nil, nil))
	} else {
		w.check(w.batch.SingleDelete(linkKey(last), nil)) // This is safe, as a link is set only once.
	}
	w.check(w.batch.Set(linkKey(next), nil, nil))
}

// lastLink returns the index of the last batch's link, or zero if there is none. It fails if a
// batch has been lost.
func lastLink(db *pebble.DB) (uint64, error) {
	iter, err := db.NewIter(&pebble.IterOptions{LowerBound: linkKey(0), UpperBound: linkSpace.end()})
	if err != nil {
		return 0, err
	}
	var links []uint64
	for iter.First(); iter.Valid(); iter.Next() {
		links = append(links, binary.BigEndian.Uint64(iter.Key()[1:]))
	}
	err = iter.Close()
	switch {
	case err != nil || len(links) == 0:
		return 0, err
	case len(links) != 2 || links[0] != 0:
		return 0, errLostWrite
	}
	return links[1], nil
}
