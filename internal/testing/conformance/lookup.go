package conformance

import (
	"slices"
	"time"

	"github.com/onceward/onceward/api"
)

func testLookup(c *caller) {
	c.runFrom(anyAbsent, "no record is ok, and only a name", func(c *caller, r api.Record) {
		c.equal("the record by key", r, c.absent(key))
		c.equal("the record by step", c.lookupStep(step), c.absentStep())
	})

	c.check([]rule{{
		name: "a step leads to the record granted under it",
		from: []origin{pending, takenOver, inDoubt, committed, marked, released, sealed},
		op:   api.Lookup{Step: step}, want: api.OK,
	}})

	c.run("a step leads to the last grant, even once it is freed", func(c *caller) {
		first := c.expect(api.OK, api.Commit{Key: key, Token: c.grant(key), Result: result, FreeStep: true})
		c.equal("the record", c.lookupStep(step), first)
		second := c.expect(api.Claimed, api.Claim{Key: "k2", Step: step, Lease: lease})
		c.equal("the record after another grant", c.lookupStep(step), second)
	})

	c.run("a write to an earlier record does not win the step back", func(c *caller) {
		released.stage(c, key)
		second := c.expect(api.Claimed, api.Claim{Key: "k2", Step: step, Lease: lease})
		c.expect(api.OK, api.Seal{Key: key})
		c.equal("the record", c.lookupStep(step), second)
	})

	c.run("a step is absent once its last grant has expired", func(c *caller) {
		released.stage(c, key)
		c.expect(api.Claimed, api.Mark{Key: "k2", Step: step, TTL: time.Millisecond})
		c.untilState("k2", api.StateAbsent)
		c.equal("the record", c.lookupStep(step), c.absentStep())
	})

	c.run("a step is absent once its record names another", func(c *caller) {
		released.stage(c, key)
		c.expect(api.Claimed, api.Claim{Key: key, Step: "s2"})
		c.equal("the record", c.lookupStep(step), c.absentStep())
	})
}

func testWait(c *caller) {
	byKey, byStep := api.Lookup{Key: key, Wait: api.MaxWait}, api.Lookup{Step: step, Wait: api.MaxWait}

	notPending := []origin{absent, inDoubt, committed, released, sealed}
	c.runFrom(notPending, "a record that is not pending is answered at once", func(c *caller, want api.Record) {
		c.equal("the record", c.await(c.start(byKey)).Record, want)
	})

	for _, end := range []api.Op{
		api.Commit{Key: key, Token: itsToken, Result: result},
		api.Release{Key: key, Token: itsToken},
		api.Abandon{Key: key, Token: itsToken},
		api.Seal{Key: key, Token: itsToken},
	} {
		c.run("it wakes on "+nameOf(end), func(c *caller) {
			token := c.grant(key)
			waiters := c.wait(byKey, byKey, byStep)
			want := c.expect(api.OK, withToken(end, token))
			for _, waiter := range waiters {
				c.equal("the record", c.await(waiter).Record, want)
			}
		})
	}

	// One late answer proves nothing on a busy machine. But a store that merely polled once a
	// second would take longer than waitLimit over all these rounds.
	c.run("the write wakes it, not a timer", func(c *caller) {
		began := time.Now()
		for round := range 30 {
			token := c.expect(api.Claimed, api.Claim{Key: key, Lease: lease}).Token
			waiters := c.wait(byKey)
			want := c.expect(api.OK, api.Release{Key: key, Token: token})
			c.equal("the record", c.await(waiters[0]).Record, want)
			if took := time.Since(began); took > waitLimit {
				c.Fatalf("%d wake-ups took %v", round+1, took)
			}
		}
	})

	c.run("it wakes when the lease ends", func(c *caller) {
		want := pending.stage(c, key)
		waiters := c.wait(byKey)
		c.advance(lease)
		c.equal("the record", c.await(waiters[0]).Record, lapsed(want))
	})

	c.run("it wakes at the end of a lease that was shortened", func(c *caller) {
		token := c.grant(key)
		waiters := c.wait(byKey)
		want := lapsed(c.expect(api.OK, api.Renew{Key: key, Token: token, Lease: 20 * time.Millisecond}))
		answer := c.await(waiters[0])
		c.equal("the record", answer.Record, want)
		if answer.Now.Before(want.LeaseUntil) {
			c.Errorf("in doubt at %v, before the lease ends at %v", answer.Now, want.LeaseUntil)
		}
	})

	c.run("it gives the pending record when the wait ends", func(c *caller) {
		want := pending.stage(c, key)
		c.equal("the record", c.await(c.start(api.Lookup{Key: key, Wait: 50 * time.Millisecond})).Record, want)
	})

	c.run("it holds up no other call, and none of them wakes it", func(c *caller) {
		token := c.grant(key)
		waiters := c.wait(slices.Repeat([]api.Op{byKey}, racers)...)

		c.expect(api.OK, api.Renew{Key: key, Token: token, Lease: lease})
		c.expect(api.InProgress, api.Seal{Key: key})
		committed.stage(c, "k2")
		committed.stage(c.sibling("-other"), key)
		c.equal("the number of records", len(c.list(api.List{})), 2)

		want := c.expect(api.OK, api.Commit{Key: key, Token: token, Result: result})
		for _, waiter := range waiters {
			c.equal("the record", c.await(waiter).Record, want)
		}
	})
}

// wait starts lookups that wait on the pending key, and gives them time to reach the store. No call
// shows that they have, so it sends one more lookup with a short wait, and lets that run out.
func (c *caller) wait(lookups ...api.Op) []<-chan reply {
	c.Helper()
	waiters := convert(lookups, c.start)
	c.equal("the state", c.expect(api.OK, api.Lookup{Key: key, Wait: 25 * time.Millisecond}).State, api.StatePending)
	return waiters
}
