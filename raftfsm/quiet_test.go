package raftfsm

import (
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestALookupOnAQuietStoreWritesOnlyForItsOwnDeadline(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader := c.leader()
		began := leader.do(api.Mark{Key: "day"}, api.Claimed).Now
		leader.do(api.Claim{Key: "hour", Lease: time.Hour}, api.Claimed)
		leader.do(api.Mark{Key: "brief", TTL: 10500 * time.Millisecond}, api.Claimed)
		index := leader.status().AppliedIndex
		<-time.After(10 * time.Second)

		for _, n := range c {
			n.do(api.Claim{Key: "day"}, api.Replay)
			for _, key := range []string{"day", "hour", "none"} {
				if age := n.do(api.Lookup{Key: key}, api.OK).Now.Sub(began); age < 9750*time.Millisecond {
					t.Errorf("after 10s, a lookup of %s has the time %s", key, age)
				}
			}
		}
		if got := leader.status().AppliedIndex; got != index {
			t.Errorf("the lookups wrote %d entries", got-index)
		}
		<-time.After(time.Second)
		state := leader.do(api.Lookup{Key: "brief"}, api.OK).Record.State
		if got := leader.status().AppliedIndex; state != api.StateAbsent || got != index+1 {
			t.Errorf("a record that had expired is %s, after %d entries", state, got-index)
		}
	})
}

func TestANewLeaderDoesNotTakeBackTheTimeOfAQuietLookup(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c.awaitTime()
		leader, slow := c.leader(), c.follower()
		store := c.dial(c.serve(nil)...)
		_, err := store.Mark(t.Context(), api.Mark{Key: "k"})
		must(t, err)
		slow.isolate(true)
		leader.clock.Advance(time.Hour)
		before, err := store.Lookup(t.Context(), api.Lookup{Key: "k"})
		must(t, err)

		leader.crash()
		slow.isolate(false)
		after, err := store.Lookup(t.Context(), api.Lookup{Key: "k"}) // The client must not take this for an old copy.
		if err != nil || after.Now.Before(before.Now) || before.Now.Sub(before.Record.UpdatedAt) < 59*time.Minute {
			t.Errorf("written at %s, read at %s and then at %s: %v", before.Record.UpdatedAt, before.Now, after.Now, err)
		}
	})
}

// The write has its stamp already, so no answer may be dated later before it is applied.
func TestALookupIsNotDatedAfterAWriteThatIsHeldUp(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, pebbleLog)
		leader := c.leader()
		time.AfterFunc(time.Second, leader.stallLog())
		written := make(chan api.Answer)
		go func() {
			answer, _ := leader.store().Mark(t.Context(), api.Mark{Key: "k"})
			written <- answer
		}()
		<-time.After(900 * time.Millisecond)
		read := leader.do(api.Lookup{Key: "k"}, api.OK)
		if write := <-written; read.Record.State == api.StateAbsent && read.Now.After(write.Now) {
			t.Errorf("absent at %s, and written at %s", read.Now, write.Now)
		}
	})
}

func TestADeposedLeaderDoesNotPassOnAJumpOfItsClock(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		old := c.leader()
		old.do(api.Mark{Key: "k", TTL: time.Hour}, api.Claimed)
		old.isolate(true)
		old.clock.Advance(2 * time.Hour)
		old.replica().leaderLog.nextProbe()
		successor := c.without(old).leader()
		successor.do(api.Mark{Key: "other"}, api.Claimed)
		old.isolate(false)
		testkit.Eventually(t, "it has its successor's time", func() bool { return old.status().ClockGapSeconds > 3600 })

		successor.crash()
		old.do(api.Mark{Key: "k"}, api.Replay)
	})
}
