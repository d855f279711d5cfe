package conformance

import (
	"slices"
	"time"

	"github.com/onceward/onceward/api"
)

// margin is how long before a deadline a test checks that it has not passed.
const margin = 5 * time.Minute

func testExpiry(c *caller) {
	c.run("a holder that goes silent leaves its key in doubt", func(c *caller) {
		want := pending.stage(c, key)
		c.advance(lease - margin)
		c.equal("the record within the lease", c.lookup(key), want)
		c.advance(margin)
		c.equal("the record after the lease", c.lookup(key), lapsed(want))
		c.expect(api.InDoubt, api.Claim{Key: key, Fingerprint: fingerprint, Step: step})
	})

	c.run("a renewed lease outlasts the first", func(c *caller) {
		want := c.expect(api.OK, api.Renew{Key: key, Token: c.grant(key), Lease: time.Hour})
		c.advance(time.Hour - margin)
		c.equal("the record", c.lookup(key), want)
	})

	c.run("settled records last for their TTL and no longer", func(c *caller) {
		var records []api.Record
		for _, from := range []origin{committed, marked, released, reopened, sealed, sealedUnseen} {
			records = append(records, from.stage(c, from.name))
		}
		c.advance(ttl - margin)
		for _, r := range records {
			c.equal("the record within its TTL", c.lookup(r.Key), r)
		}
		c.advance(margin)
		c.equal("the keys after their TTL", c.keys(api.List{}), []string{})
		for _, r := range records {
			c.equal("the record after its TTL", c.lookup(r.Key), c.absent(r.Key))
			again := c.expect(api.Claimed, firstClaim(r.Key))
			c.rises(r.Token, again.Token)
			c.equal("attempts", again.Attempts, 1)
			c.equal("created_at", again.CreatedAt, c.applied)
		}
	})

	c.run("a repeated commit is stale once the record has expired", func(c *caller) {
		commit := api.Commit{Key: key, Token: c.expect(api.Claimed, api.Claim{Key: key, TTL: time.Millisecond}).Token}
		c.expect(api.OK, commit)
		c.untilState(key, api.StateAbsent)
		c.equal("the record", c.expect(api.Stale, commit), c.absent(key))
	})

	c.run("the TTL runs from the commit, not the claim", func(c *caller) {
		token := c.expect(api.Claimed, api.Claim{Key: key, Lease: day, TTL: time.Hour}).Token
		c.advance(2 * time.Hour)
		c.equal("the state", c.lookup(key).State, api.StatePending)
		want := c.expect(api.OK, api.Commit{Key: key, Token: token})
		c.advance(time.Hour - margin)
		c.equal("the record", c.lookup(key), want)
	})

	c.run("a withdrawal bars its claim for 24h", func(c *caller) {
		withdrawn.stage(c, key)
		c.advance(day - margin)
		c.expect(api.Stale, firstClaim(key))
		c.advance(margin)
		c.expect(api.Claimed, firstClaim(key))
	})

	c.run("a record outlasts the expiry of the one that it replaced", func(c *caller) {
		expired.stage(c, "claimed anew")
		c.expect(api.OK, api.Seal{Key: "sealed for longer", TTL: margin})
		short := c.expect(api.Claimed, api.Claim{Key: "released, then marked", TTL: margin})
		c.expect(api.OK, api.Release{Key: short.Key, Token: short.Token})
		want := []api.Record{
			c.expect(api.Claimed, api.Claim{Key: "claimed anew", Lease: day}),
			c.expect(api.Claimed, api.Mark{Key: short.Key}),
			c.expect(api.OK, api.Seal{Key: "sealed for longer"}),
		}
		c.advance(time.Hour)
		c.provokeSweep()
		c.equal("the records", c.list(api.List{}), want)
	})

	c.run("the expiry of a step's earlier key does not free the step", func(c *caller) {
		first := c.expect(api.Claimed, api.Claim{Key: "k1", Step: step, TTL: margin})
		c.expect(api.OK, api.Release{Key: "k1", Token: first.Token})
		holder := c.expect(api.Claimed, api.Claim{Key: "k2", Step: step, Lease: day})
		c.advance(time.Hour)
		c.provokeSweep()
		c.equal("the first record", c.lookup("k1"), c.absent("k1"))
		c.equal("the step's holder", c.expect(api.StepHeld, api.Claim{Key: "k3", Step: step}), holder)
	})

	c.run("a record in doubt outlasts the longest TTL", func(c *caller) {
		want := inDoubt.stage(c, key)
		longest := c.expect(api.Claimed, api.Mark{Key: "longest", TTL: api.MaxTTL})
		c.advance(api.MaxTTL - margin)
		c.equal("the longest record within its TTL", c.lookup("longest"), longest)
		c.advance(day)
		c.provokeSweep()
		c.equal("the records", c.list(api.List{}), []api.Record{want})
		c.equal("the step's holder", c.expect(api.StepHeld, api.Claim{Step: step}), want)
		c.expect(api.OK, api.Commit{Key: key, Token: want.Token})
	})
}

// provokeSweep gives the store a chance to delete expired records. No call can request or observe
// that sweep, but the store sweeps as it writes, and sweeps more for a larger batch.
func (c *caller) provokeSweep() {
	c.Helper()
	ops := slices.Repeat([]api.Op{api.Renew{Key: "sweep", Token: wrongToken}}, 100)
	c.equal("the outcomes", outcomes(c.batch(ops...)), repeated(len(ops), "stale"))
}
