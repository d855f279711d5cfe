package conformance

import (
	"slices"
	"time"

	"github.com/onceward/onceward/api"
)

func testReopen(c *caller) {
	const why = "it failed before its effect"
	releases := []change{settled(api.StateReleased), withResult(nil), withNote(why)}
	reopen := func(c *caller, r api.Record) api.Record {
		c.Helper()
		return c.expect(api.OK, api.Reopen{Key: r.Key, Token: r.Token, Note: why})
	}

	c.check([]rule{{
		name: "it releases the record, drops the result and starts the TTL again",
		from: []origin{committed, marked, sealed}, op: api.Reopen{Key: key, Token: itsToken, Note: why}, want: api.OK,
		then: releases,
	}, {
		name: "a key that was sealed without a grant needs no token",
		from: []origin{sealedUnseen}, op: api.Reopen{Key: key, Note: why}, want: api.OK,
		then: releases,
	}, {
		name: "a repeat changes nothing",
		from: []origin{reopened, released}, op: api.Reopen{Key: key, Token: itsToken, Note: why}, want: api.OK,
	}, {
		name: "a repeat without a token changes nothing",
		from: []origin{withdrawn}, op: api.Reopen{Key: key, Note: why}, want: api.OK,
	}, {
		name: "no token is stale for every other record",
		from: slices.Concat(anyAbsent, anyOpen, anyCommitted, []origin{sealed, released, reopened}),
		op:   api.Reopen{Key: key, Note: why}, want: api.Stale,
	}, {
		name: "an open record is stale, even with its token",
		from: anyOpen, op: api.Reopen{Key: key, Token: itsToken, Note: why}, want: api.Stale,
	}})
	c.checkWrongToken(api.Reopen{Key: key, Token: wrongToken, Note: why})

	c.runFrom(slices.Concat(anyCommitted, anySealed), "the key runs again, and late calls do not disturb it", func(c *caller, old api.Record) {
		lateCommit := api.Commit{Key: key, Token: max(old.Token, wrongToken), Result: result}
		c.equal("the record after a late commit", reopen(c, old), c.expect(api.Stale, lateCommit))

		next := c.expect(api.Claimed, api.Claim{Key: key, Fingerprint: "another", Lease: lease})
		c.rises(old.Token, next.Token)
		c.equal("attempts", next.Attempts, old.Attempts+1)
		c.expect(api.Stale, lateCommit)

		done := c.expect(api.OK, api.Commit{Key: key, Token: next.Token})
		c.expect(api.Stale, api.Reopen{Key: key, Token: old.Token, Note: why})
		c.equal("the record after a late reopen", c.lookup(key), done)
		c.equal("the result", done.Result, []byte(nil))
	})

	c.run("it frees the step", func(c *caller) {
		r := reopen(c, committed.stage(c, key))
		c.equal("the step's record", c.lookupStep(step), r)
		holder := c.expect(api.Claimed, api.Claim{Key: "k2", Step: step, Lease: lease})
		c.equal("the step's holder", c.expect(api.StepHeld, api.Claim{Key: key, Step: step}), holder)
	})

	c.run("it leaves the step with a key that has taken it since", func(c *caller) {
		first := c.expect(api.OK, api.Commit{Key: key, Token: c.grant(key), FreeStep: true})
		holder := c.expect(api.Claimed, api.Claim{Key: "k2", Step: step, Lease: lease})
		reopen(c, first)
		c.equal("the step's holder", c.expect(api.StepHeld, api.Claim{Key: key, Step: step}), holder)
	})

	c.run("a minted key runs again", func(c *caller) {
		minted := c.expect(api.Claimed, api.Claim{Step: step})
		reopen(c, c.expect(api.OK, api.Commit{Key: minted.Key, Token: minted.Token}))
		c.expect(api.Claimed, api.Claim{Key: minted.Key, Step: step})
	})

	c.run("the record outlasts the expiry that it had", func(c *caller) {
		old := c.expect(api.Claimed, api.Mark{Key: key, TTL: time.Hour})
		c.advance(30 * time.Minute)
		want := reopen(c, old)
		c.advance(time.Hour - margin)
		c.provokeSweep()
		c.equal("the record within its new TTL", c.lookup(key), want)
		c.advance(margin)
		c.equal("the record after it", c.lookup(key), c.absent(key))
	})

	c.run("it needs a note", func(c *caller) {
		want := committed.stage(c, key)
		for _, blank := range []string{"", api.Empty, " \t\n"} {
			c.rejects([]api.Op{api.Reopen{Key: key, Token: want.Token, Note: blank}}, api.Invalid, "note")
		}
		c.equal("the record", c.lookup(key), want)
	})
}
