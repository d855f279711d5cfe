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

// A read that misses the caches waits for the disk, and a disk serves many reads in about the time
// of one. So when an entry, or a group of lookups, needs many records from Pebble, they are fetched
// in parallel ahead of their operations.
const (
	maxFetchers     = 16
	readsPerFetcher = 8 // at least

	// Fetching ahead starts only after this many reads have gone to Pebble. Most entries never get
	// that far, and so pay nothing for it.
	readsBeforeFetch = 4
	maxFetchBytes    = api.MaxBatchBytes // any further record is read when it is needed
)

// fetchAhead loads from Pebble the records that ops and the later batches will need. It does so at
// most once for each reader.
func (s *readState) fetchAhead(ops []api.Op, later [][]api.Op) error {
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
	err := s.stored.inParallel(len(names), func(r *reader, i int) error {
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

// inParallel calls read for each i below count. It splits the range into runs, and gives each run a
// goroutine and a clone of r, which sees the same state.
func (r *reader) inParallel(count int, read func(r *reader, i int) error) error {
	run := max(readsPerFetcher, (count+maxFetchers-1)/maxFetchers)
	errs := make([]error, (count+run-1)/run)
	var fetchers sync.WaitGroup
	for n := range errs {
		var iter *pebble.Iterator
		iter, errs[n] = r.byName.Clone(pebble.CloneOptions{})
		if errs[n] != nil {
			break
		}
		fetchers.Go(func() {
			errs[n] = readRun(&reader{byName: iter, progress: r.progress}, n*run, min((n+1)*run, count), read)
		})
	}
	fetchers.Wait()
	return errors.Join(errs...)
}

func readRun(r *reader, first, limit int, read func(*reader, int) error) (err error) {
	defer func() {
		if p := recover(); p != nil { // The recover in failStop does not cover this goroutine.
			err = fmt.Errorf("panic in storage: %v", p)
		}
	}()
	for i := first; i < limit && err == nil; i++ {
		err = read(r, i)
	}
	return errors.Join(err, r.close())
}
