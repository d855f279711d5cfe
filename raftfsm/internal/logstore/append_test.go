package logstore

import (
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"
)

// stalledLog blocks appends until its channel is closed.
type stalledLog struct {
	entryLog
	until chan struct{}
}

func (l stalledLog) StoreLogs(logs []*raft.Log) error {
	<-l.until
	return l.entryLog.StoreLogs(logs)
}

func TestAllThatCountsOnAnEarlyAppendWaitsForIt(t *testing.T) {
	for name, c := range map[string]struct {
		call  func(*Store)
		waits bool
	}{
		"its durability":      {func(s *Store) { s.AwaitDurable(3) }, true},
		"a new term":          {func(s *Store) { _ = s.SetUint64([]byte("term"), 2) }, true},
		"a vote":              {func(s *Store) { _ = s.Set([]byte("vote"), []byte("n2")) }, true},
		"the next append":     {func(s *Store) { _ = s.StoreLog(&raft.Log{Index: 4, Data: []byte{1}}) }, true},
		"reading it":          {func(s *Store) { _ = s.GetLog(3, new(raft.Log)) }, true},
		"the last index":      {func(s *Store) { _, _ = s.LastIndex() }, true},
		"deleting it":         {func(s *Store) { _ = s.DeleteRange(3, 3) }, true},
		"closing":             {func(s *Store) { _ = s.Close() }, true},
		"an earlier entry":    {func(s *Store) { s.AwaitDurable(2) }, false},
		"a head's truncation": {func(s *Store) { _ = s.DeleteRange(1, 1) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, _ := filled(t, 1, 1)
				disk, returned := make(chan struct{}), make(chan struct{}, 1)
				s.entries, s.MayReturnEarly = stalledLog{s.entries, disk}, func([]*raft.Log) bool { return true }
				_ = s.StoreLog(&raft.Log{Index: 3, Data: []byte{1}})
				go func() { c.call(s); returned <- struct{}{} }()
				synctest.Wait()
				if c.waits != (len(returned) == 0) {
					t.Errorf("it waits: %t", !c.waits)
				}
				close(disk)
				<-returned
			})
		})
	}
}

func TestAnEarlyAppendThatFailsIsNeverTakenForDurable(t *testing.T) {
	s, _ := filled(t)
	s.MayReturnEarly = func([]*raft.Log) bool { return true }
	_ = s.Close()
	_ = s.StoreLog(&raft.Log{Index: 1, Data: []byte{1}})
	err := s.fatal.Close(func() error {
		s.AwaitDurable(1)
		t.Error("it returned")
		return nil
	})
	if err == nil {
		t.Error("the fatal error is not set")
	}
}
