package conformance

import (
	"time"

	"github.com/onceward/onceward/api"
)

// testDoubt follows in_doubt_since and quiet_since through a series of holders. What a single
// operation does to them is tested by that operation's rules.
func testDoubt(c *caller) {
	c.run("reconcilers that come and go move neither time", func(c *caller) {
		r := inDoubt.stage(c, key)
		fell := r.LeaseUntil
		for range 2 {
			r = c.expect(api.Claimed, api.Claim{Key: key, Takeover: r.Token, Reconcile: true, Lease: lease})
			c.doubt("with a reconciler", r, fell, fell)
			c.advance(lease)
			c.doubt("after its lease", c.lookup(key), fell, fell)
		}
	})

	c.run("a takeover that may run the effect moves only quiet_since", func(c *caller) {
		first := inDoubt.stage(c, key)
		second := c.expect(api.Claimed, api.Claim{Key: key, Takeover: first.Token, Lease: lease})
		c.doubt("with the second holder", second, first.LeaseUntil, time.Time{})
		c.advance(time.Hour)
		c.doubt("after its lease", c.lookup(key), first.LeaseUntil, second.LeaseUntil)
		third := c.expect(api.Claimed, api.Claim{Key: key, Takeover: second.Token, Reconcile: true, Lease: lease})
		c.doubt("with a reconciler", third, first.LeaseUntil, second.LeaseUntil)
	})

	c.run("a reconciler that releases and claims in one batch starts afresh", func(c *caller) {
		held := reconciling.stage(c, key)
		results := c.batch(api.Release{Key: key, Token: held.Token}, api.Claim{Key: key, Lease: lease})
		c.equal("the outcomes", outcomes(results), []string{"ok", "claimed"})
		next := results[1].Record
		c.doubt("with the new holder", next, time.Time{}, time.Time{})
		c.advance(lease)
		c.equal("the record after its lease", c.lookup(key), lapsed(next))
	})
}

// doubt checks a record's in_doubt_since and quiet_since.
func (c *caller) doubt(when string, r api.Record, inDoubtSince, quietSince time.Time) {
	c.Helper()
	c.equal("in_doubt_since "+when, r.InDoubtSince, inDoubtSince)
	c.equal("quiet_since "+when, r.QuietSince, quietSince)
}
