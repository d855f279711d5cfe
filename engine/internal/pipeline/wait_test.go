package pipeline

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/fault"
)

// oneRecord is a store of one record, whose reads take a millisecond to return what they found.
type oneRecord struct {
	Waiters
	mu     sync.Mutex
	record api.Record
	reads  int
}

func newOneRecord() *oneRecord {
	return &oneRecord{record: api.Record{Namespace: "n", Key: "k", State: api.StatePending, LeaseUntil: time.Now().Add(time.Hour)}}
}

func (s *oneRecord) read(context.Context, []api.Op) ([]api.Result, error) {
	s.mu.Lock()
	record := s.record
	s.reads++
	s.mu.Unlock()
	time.Sleep(time.Millisecond)
	return []api.Result{{Answer: api.Answer{Outcome: api.OK, Record: record}}}, nil
}

func (s *oneRecord) set(state api.State, result string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record.State, s.record.Result = state, []byte(result)
}

func (s *oneRecord) commit() {
	s.set(api.StateCommitted, "result")
	s.Notify([][]api.Op{{api.Commit{Namespace: "n", Key: "k"}}})
}

// start begins a lookup. If that fails, the record has the error's code for its state.
func (s *oneRecord) start(ctx context.Context, lookup api.Lookup) <-chan api.Record {
	got := make(chan api.Record, 1)
	go func() {
		results, err := s.Wait(ctx, lookup, Source{s.read, func() clock.Time { return clock.Of(time.Now()) }})
		if err != nil {
			got <- api.Record{State: api.State(fault.From(err).Code)}
		} else {
			got <- results[0].Record
		}
	}()
	return got
}

var byKey = api.Lookup{Namespace: "n", Key: "k", Wait: time.Minute}

func TestWaitersOnOneKeyShareTheirReadsUpToTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := newOneRecord(), relay.WithRelayed(t.Context(), nil)
		var all []<-chan api.Record
		for range maxWaiters {
			all = append(all, s.start(ctx, byKey))
		}
		time.Sleep(10 * recheckInterval)
		if got := <-s.start(ctx, byKey); got.State != api.State(api.Overloaded) {
			t.Errorf("one too many got %q", got.State)
		}
		s.commit()
		committed, copies := time.Now(), map[*byte]bool{}
		for _, got := range all {
			copies[&(<-got).Result[0]] = true
		}
		if took := time.Since(committed); took > 2*time.Millisecond || s.reads > 13 || len(copies) != 1 {
			t.Errorf("they were answered after %s, by %d reads, with %d copies", took, s.reads, len(copies))
		}
		if s.count+len(s.watches)+len(s.byName) != 0 {
			t.Errorf("%d waiters, %d watches and %d names are left", s.count, len(s.watches), len(s.byName))
		}
	})
}

func TestWaitersInTheProcessGetTheirOwnCopies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newOneRecord()
		first, second := s.start(t.Context(), byKey), s.start(t.Context(), byKey)
		time.Sleep(recheckInterval / 2)
		s.commit()
		clear((<-first).Result)
		if got := <-second; string(got.Result) != "result" {
			t.Errorf("got %q", got.Result)
		}
	})
}

func TestNoWaiterIsAnsweredByAReadThatBeganBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newOneRecord()
		s.set(api.StateAbsent, "")
		early := s.start(t.Context(), byKey)
		synctest.Wait()
		s.set(api.StateCommitted, "") // A follower may not have heard of this yet.
		late := s.start(t.Context(), byKey)
		if early, late := <-early, <-late; early.State != api.StateAbsent || late.State != api.StateCommitted {
			t.Errorf("got %s and then %s", early.State, late.State)
		}
	})
}

func TestAWaitEndsWithAFreshReadAndLeavesTheOthersWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, short := newOneRecord(), byKey
		short.Wait = recheckInterval / 4
		ctx, leave := context.WithCancel(t.Context())
		left := s.start(ctx, byKey)
		synctest.Wait()
		patient := s.start(t.Context(), byKey)
		leave()
		<-left
		if got := <-s.start(t.Context(), short); got.State != api.StatePending || len(patient) != 0 {
			t.Errorf("got %s, and %d other answers", got.State, len(patient))
		}
		second := s.start(t.Context(), short)
		time.Sleep(short.Wait / 2)
		s.set(api.StateCommitted, "")
		if second, patient := <-second, <-patient; second.State != api.StateCommitted || patient.State != api.StateCommitted {
			t.Errorf("got %s and %s", second.State, patient.State)
		}
	})
}

func TestALookupByStepSeesACommitDuringItsFirstRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := newOneRecord(), time.Now()
		got := s.start(t.Context(), api.Lookup{Namespace: "n", Step: "s", Wait: time.Minute})
		synctest.Wait()
		s.commit()
		if state := (<-got).State; state != api.StateCommitted || time.Since(began) >= recheckInterval {
			t.Errorf("got %s after %s", state, time.Since(began))
		}
	})
}
