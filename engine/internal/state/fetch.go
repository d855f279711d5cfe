package state

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
)

// A read that misses the caches waits for the disk, which serves many in about
// the time of one. So a group's reads are made side by side.
const (
	maxFetchers     = 16
	readsPerFetcher = 8 // at least

	// A group fetches ahead once it has gone to the database this often. Most
	// never do, and they pay nothing for this.
	readsBeforeFetch = 4
	maxFetchBytes    = api.MaxBatchBytes // what is left is read in its turn
)

// fetchAhead reads the stored records that ops and the later batches will ask for,
// if the group has turned out to need the database.
func (s *state) fetchAhead(ops []api.Op, later [][]api.Op) error {
	if s.stored.reads < readsBeforeFetch || s.stored.fetched != nil {
		return nil
	}
	var names []rules.Name
	for _, op := range slices.Concat(ops, slices.Concat(later...)) {
		name := rules.TargetOf(op).Name
		if name.Key != "" && !s.filter.excludes(s.stored.keyOf(recordSpace, name)) && s.recent(name) == nil {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, compareNames)
	names = slices.Compact(names)

	var bytes atomic.Int64
	records := make([]*rules.Record, len(names))
	err := s.stored.sideBySide(len(names), func(r *reader, i int) error {
		if bytes.Load() >= maxFetchBytes {
			return nil
		}
		record, err := r.record(names[i])
		records[i] = &record
		bytes.Add(int64(footprint(&record)))
		return err
	})
	s.stored.fetched = make(map[rules.Name]*rules.Record, len(names))
	for i, name := range names {
		s.stored.fetched[name] = records[i]
	}
	return err
}

// sideBySide calls read with each number below count. Runs of them have a
// goroutine each, and a reader of the same state as r.
func (r *reader) sideBySide(count int, read func(r *reader, i int) error) error {
	run := max(readsPerFetcher, (count+maxFetchers-1)/maxFetchers)
	errs := make([]error, (count+run-1)/run)
	var fetchers sync.WaitGroup
	for n := range errs {
		var iter *pebble.Iterator
		if iter, errs[n] = r.byName.Clone(pebble.CloneOptions{}); errs[n] != nil {
			break
		}
		fetchers.Go(func() { errs[n] = readRun(&reader{byName: iter}, n*run, min((n+1)*run, count), read) })
	}
	fetchers.Wait()
	return errors.Join(errs...)
}

func readRun(r *reader, first, limit int, read func(*reader, int) error) (err error) {
	defer func() {
		if p := recover(); p != nil { // out of reach of the machine's own guard
			err = fmt.Errorf("panic in storage: %v", p)
		}
	}()
	for i := first; i < limit && err == nil; i++ {
		err = read(r, i)
	}
	return errors.Join(err, r.close())
}
