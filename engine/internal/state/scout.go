package state

import (
	"cmp"
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/clock"
)

// The scout is a background job that goes ahead of a long sweep. To delete a record, the sweep must
// read it, its stub and its step, and the last two lie at random places in Pebble. Callers would
// wait for those reads, which cost more than the deletion does. The scout makes them for many
// thousands of records at once, in order of name, which also makes each several times cheaper.
//
// The sweep never waits for the scout. If the scout is behind, it makes the reads itself.

const (
	// A survey ends once its records have this size. It keeps only their names, which take less.
	maxSurveyBytes = 32 << 20

	// While the sweep uses one survey, the scout makes the next.
	maxSurveys = 2

	// A survey is dropped when it has noted more changes than this.
	maxSurveyChanges = 1 << 18

	scoutTurn      = 64 // reads
	scoutRest      = 4 * time.Millisecond
	readsPerRecord = 4 // to gain on the sweep, since a record needs at most three
)

// survey is a stretch of the expiry index that the scout reads and verifies.
type survey struct {
	from  place
	now   clock.Time
	found atomic.Pointer[stretch] // nil until the scout is done

	// The settled records that have been replaced, and the steps that have been granted, since the
	// survey was asked for. What it says of those may be out of date. The scout does not use these.
	replaced, granted map[rules.Name]bool
}

// surveyed returns what a sweep of at most limit records deletes, or nil unless a survey has all of
// those and the record that follows them.
func (b *buffer) surveyed(limit int) *stretch {
	if len(b.surveys) == 0 {
		return nil
	}
	s := b.surveys[0]
	all := s.found.Load()
	if all == nil || s.from.compare(b.sweepFrom) > 0 {
		return nil
	}
	first, _ := slices.BinarySearchFunc(all.records, b.sweepFrom, expired.compare)
	found := &stretch{records: make([]expired, 0, min(limit, len(all.records)-first))}
	for _, e := range all.records[first:] {
		if s.replaced[e.Name] {
			continue
		}
		e.holdsStep = e.holdsStep && !s.granted[e.stepName()]
		if !found.add(e, limit, maxSweepBytes) {
			return found
		}
	}
	return nil
}

// sendScout drops the surveys that are of no more use. If the entry just applied has swept and left
// expired records, it asks for another.
func (m *Machine) sendScout(swept *stretch) {
	b := m.buffer
	b.surveys = slices.DeleteFunc(b.surveys, func(s *survey) bool {
		found := s.found.Load()
		return found != nil && found.end(s.now).compare(b.sweepFrom) <= 0 || len(s.replaced)+len(s.granted) > maxSurveyChanges
	})
	if swept == nil {
		return
	}
	m.deleted.Add(int64(len(swept.records)))
	if b.NextExpiry > b.Clock || len(b.surveys) == maxSurveys {
		return
	}
	next := &survey{from: b.sweepFrom, now: b.Clock}
	if len(b.surveys) > 0 {
		last := b.surveys[len(b.surveys)-1]
		found := last.found.Load()
		if found == nil {
			return
		}
		next.from = found.end(last.now)
	}
	next.replaced, next.granted = map[rules.Name]bool{}, map[rules.Name]bool{}
	select {
	case m.scouting <- next:
		b.surveys = append(b.surveys, next)
	default: // The scout has yet to take a survey that was dropped.
	}
}

func (m *Machine) scout(ctx context.Context) {
	for {
		select {
		case s := <-m.scouting:
			if m.makeSurvey(ctx, s) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// makeSurvey flushes the buffer first, so that every change is either in Pebble or noted in the
// survey. It reads on one goroutine, which leaves the other processors to the callers.
func (m *Machine) makeSurvey(ctx context.Context, s *survey) error {
	if err := m.flushBuffer(); err != nil {
		return err
	}
	pace := m.pacer(ctx)
	return m.read(func(state *readState) error {
		found, err := readStretch(state.stored, s.from, s.now, math.MaxInt, maxSurveyBytes, pace)
		if err == nil {
			err = found.verify(state.stored, pace)
		}
		if err == nil {
			s.found.Store(found)
		}
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	})
}

// verify checks the stub of each record, and finds out whether its step still leads to it.
func (s *stretch) verify(r *reader, pace func() error) error {
	places := s.places()
	sortByName(places)
	for _, p := range places {
		if err := cmp.Or(pace(), p.checkStub(r)); err != nil {
			return err
		}
	}
	var stepped []*expired
	for i := range s.records {
		if s.records[i].step != "" {
			stepped = append(stepped, &s.records[i])
		}
	}
	slices.SortFunc(stepped, func(a, b *expired) int { return compareNames(a.stepName(), b.stepName()) })
	for _, e := range stepped {
		key, err := r.stepKey(e.stepName())
		if err := cmp.Or(pace(), err); err != nil {
			return err
		}
		if e.holdsStep = key == e.Key; !e.holdsStep {
			e.step = ""
		}
	}
	return nil
}

// pacer returns a function for the scout to call at each read, which fails once ctx has ended.
//
// After each turn of reads the scout rests, as long as it is gaining on the sweep. Every replica
// surveys the same records at the same moment, and callers would notice such a burst of work. If it
// cannot rest it yields, because a caller that has just woken and finds every processor busy would
// otherwise wait up to 10 ms for Go to preempt the scout.
func (m *Machine) pacer(ctx context.Context) func() error {
	reads, sweptBefore := int64(0), m.deleted.Load()
	return func() error {
		if reads++; reads%scoutTurn != 0 {
			return nil
		}
		if reads > readsPerRecord*(m.deleted.Load()-sweptBefore) {
			backoff.Sleep(ctx, scoutRest)
		} else {
			runtime.Gosched()
		}
		return ctx.Err()
	}
}
