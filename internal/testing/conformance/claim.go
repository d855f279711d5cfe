package conformance

import (
	"time"

	"github.com/onceward/onceward/api"
)

// retriedClaim repeats the request of [firstClaim] as a new call. resentClaim repeats it under the
// same attempt. Their lease, TTL and note differ from the record's, to show that the store ignores
// them.
var (
	retriedClaim = api.Claim{Key: key, Fingerprint: fingerprint, Step: step, Lease: time.Hour, TTL: time.Hour, Note: "new"}
	resentClaim  = replace(retriedClaim, "Attempt", "", attempt)
)

// refusalsOfClaim are the rows of the contract's table for claim that grant nothing. They hold for
// a mark too.
var refusalsOfClaim = []rule{{
	name: "a sealed key refuses the delayed original",
	from: anySealed, op: firstClaim(key), want: api.Sealed,
}, {
	name: "sealed comes before mismatch",
	from: anySealed, op: api.Claim{Key: key, Fingerprint: "1000"}, want: api.Sealed,
}, {
	name: "the attempt that was released is stale",
	from: anyReleased, op: resentClaim, want: api.Stale,
}, {
	name: "another fingerprint is a mismatch, even under the same attempt",
	from: anyHeld, op: api.Claim{Key: key, Fingerprint: "1000", Step: step, Attempt: attempt}, want: api.Mismatch,
}, {
	name: "no fingerprint is a mismatch",
	from: anyHeld, op: api.Claim{Key: key, Step: step}, want: api.Mismatch,
}, {
	name: "another step is a mismatch",
	from: anyHeld, op: api.Claim{Key: key, Fingerprint: fingerprint, Step: "other"}, want: api.Mismatch,
}, {
	name: "no step is a mismatch",
	from: anyHeld, op: api.Claim{Key: key, Fingerprint: fingerprint}, want: api.Mismatch,
}, {
	name: "a retry gets the first result",
	from: anyCommitted, op: retriedClaim, want: api.Replay,
}, {
	name: "a retry is in progress",
	from: anyPending, op: retriedClaim, want: api.InProgress,
}, {
	name: "a retry does not run again after the lease",
	from: []origin{inDoubt}, op: retriedClaim, want: api.InDoubt,
}, {
	name: "a resend does not run after the lease",
	from: []origin{inDoubt}, op: resentClaim, want: api.InDoubt,
}}

// testClaim follows the contract's table for claim. The rows on steps, minted keys and takeovers
// have tests of their own.
func testClaim(c *caller) {
	c.check(refusalsOfClaim)
	c.check([]rule{{
		name: "a free key is granted with the fields of the claim",
		from: anyFree, op: api.Claim{Key: key, Fingerprint: "1000", Step: "other", Lease: time.Hour, TTL: 2 * day, Note: "new"},
		want: api.Claimed,
		then: []change{granted(api.Record{Fingerprint: "1000", Step: "other", TTL: 2 * day, Note: "new"}), leased(time.Hour)},
	}, {
		name: "fields left out take their defaults",
		from: anyFree, op: api.Claim{Key: key}, want: api.Claimed,
		then: []change{granted(api.Record{TTL: day}), leased(30 * time.Second)},
	}, {
		name: "explicitly empty fields are stored empty",
		from: []origin{absent}, op: api.Claim{Key: key, Fingerprint: api.Empty, Note: api.Empty, Lease: lease}, want: api.Claimed,
		then: []change{granted(api.Record{TTL: day}), leased(lease)},
	}, {
		name: "a resend gets the result, not a grant",
		from: anyCommitted, op: resentClaim, want: api.Replay,
	}, {
		name: "a resend is granted again with the same token and lease",
		from: anyPending, op: resentClaim, want: api.Claimed,
	}})

	c.run("two claims with only a key are not one attempt", func(c *caller) {
		first := c.expect(api.Claimed, api.Claim{Key: key})
		c.equal("the record", c.expect(api.InProgress, api.Claim{Key: key}), first)
	})

	c.run("an empty fingerprint is compared like any other", func(c *caller) {
		c.expect(api.Claimed, api.Claim{Key: key, Lease: lease})
		c.expect(api.Mismatch, api.Claim{Key: key, Fingerprint: fingerprint})
		c.expect(api.InProgress, api.Claim{Key: key, Fingerprint: api.Empty})
	})

	c.run("the namespace defaults to default", func(c *caller) {
		answer, err := c.store().Claim(c.Context(), api.Claim{Key: c.namespace, Lease: lease})
		if err != nil {
			c.Fatal(err)
		}
		c.equal("the outcome", answer.Outcome, api.Claimed)
		c.equal("the record", c.expect(api.OK, api.Lookup{Namespace: "default", Key: c.namespace}), answer.Record)
		c.equal("the listing", c.page(api.List{Prefix: c.namespace}).Records, []api.Record{answer.Record})
	})

	c.run("each grant has a greater token", func(c *caller) {
		var last api.Token
		for i, key := range []string{"b", "a", "b", "a"} {
			r := c.expect(api.Claimed, api.Claim{Key: key})
			c.rises(last, r.Token)
			c.equal("attempts", r.Attempts, i/2+1)
			last = c.expect(api.OK, api.Release{Key: key, Token: r.Token}).Token
		}
	})
}

func testTakeover(c *caller) {
	takeover := api.Claim{Key: key, Takeover: itsToken}

	c.check([]rule{{
		name: "with only key and token it keeps all but the lease and quiet_since",
		from: anyInDoubt, op: takeover, want: api.Claimed,
		then: []change{regranted, leased(30 * time.Second), silenceEnded},
	}, {
		name: "a reconciler keeps quiet_since too",
		from: anyInDoubt, op: api.Claim{Key: key, Takeover: itsToken, Reconcile: true}, want: api.Claimed,
		then: []change{regranted, leased(30 * time.Second)},
	}, {
		name: "a reconciler needs the token like any other",
		from: anyInDoubt, op: api.Claim{Key: key, Takeover: wrongToken, Reconcile: true}, want: api.InDoubt,
	}, {
		name: "a reconciler cannot take a live lease",
		from: anyPending, op: api.Claim{Key: key, Takeover: itsToken, Reconcile: true}, want: api.InProgress,
	}, {
		name: "the fields that it gives replace the record's",
		from: []origin{inDoubt},
		op:   api.Claim{Key: key, Takeover: itsToken, Fingerprint: fingerprint, Step: step, Lease: time.Hour, TTL: day, Note: "new"},
		want: api.Claimed,
		then: []change{regranted, leased(time.Hour), silenceEnded, withTTL(day), withNote("new")},
	}, {
		name: "an empty note clears the record's",
		from: []origin{inDoubt}, op: api.Claim{Key: key, Takeover: itsToken, Lease: lease, Note: api.Empty}, want: api.Claimed,
		then: []change{regranted, leased(lease), silenceEnded, withNote("")},
	}, {
		name: "another token leaves the record in doubt",
		from: []origin{inDoubt}, op: api.Claim{Key: key, Takeover: wrongToken}, want: api.InDoubt,
	}, {
		name: "another fingerprint is a mismatch",
		from: anyHeld, op: api.Claim{Key: key, Takeover: itsToken, Fingerprint: "1000"}, want: api.Mismatch,
	}, {
		name: "an explicitly empty fingerprint is a mismatch",
		from: []origin{inDoubt}, op: api.Claim{Key: key, Takeover: itsToken, Fingerprint: api.Empty}, want: api.Mismatch,
	}, {
		name: "another step is a mismatch",
		from: anyHeld, op: api.Claim{Key: key, Takeover: itsToken, Step: "other"}, want: api.Mismatch,
	}, {
		name: "a live lease cannot be taken",
		from: anyPending, op: takeover, want: api.InProgress,
	}, {
		name: "a holder that committed after all is replayed",
		from: anyCommitted, op: takeover, want: api.Replay,
	}, {
		name: "a free key has nothing to take over",
		from: anyFree, op: takeover, want: api.Stale,
	}, {
		name: "a sealed key stays sealed",
		from: anySealed, op: takeover, want: api.Sealed,
	}})

	c.run("a resend is granted again, and other reconcilers are shut out", func(c *caller) {
		old := inDoubt.stage(c, key).Token
		mine := api.Claim{Key: key, Takeover: old, Lease: lease, Attempt: "mine"}
		taken := c.expect(api.Claimed, mine)
		c.equal("the resend's record", c.expect(api.Claimed, mine), taken)
		c.expect(api.InProgress, api.Claim{Key: key, Takeover: old})

		c.expect(api.OK, api.Abandon{Key: key, Token: taken.Token})
		c.expect(api.InDoubt, api.Claim{Key: key, Takeover: old})
		c.expect(api.InDoubt, mine)
	})

	c.run("the old holder is shut out", func(c *caller) {
		old := inDoubt.stage(c, key).Token
		taken := c.expect(api.Claimed, api.Claim{Key: key, Takeover: old, Lease: lease})
		for _, op := range []api.Op{
			api.Commit{Key: key, Token: old, Result: result},
			api.Renew{Key: key, Token: old},
			api.Abandon{Key: key, Token: old},
			api.Release{Key: key, Token: old},
			api.Release{Key: key, Attempt: attempt},
		} {
			c.expect(api.Stale, op)
		}
		c.expect(api.InProgress, api.Seal{Key: key, Token: old})
		c.expect(api.InProgress, firstClaim(key))
		c.equal("the record", c.lookup(key), taken)
	})

	c.run("the step and the TTL last through its commit", func(c *caller) {
		taken := c.expect(api.Claimed, api.Claim{Key: key, Takeover: inDoubt.stage(c, key).Token})
		done := c.expect(api.OK, api.Commit{Key: key, Token: taken.Token})
		c.equal("expires_at", done.ExpiresAt, c.applied.Add(30*day))
		c.equal("the step's holder", c.expect(api.StepHeld, api.Claim{Key: "k2", Step: step}), done)
	})
}
