package conformance

import (
	"slices"
	"time"

	"github.com/onceward/onceward/api"
)

// An origin is one way to bring a new key into a state. Most states have several, because the store
// may remember how a record got there, and must behave the same for each.
type origin struct {
	name  string
	state api.State
	build func(c *caller, key string)
}

// stage brings key into the origin's state, and returns its record.
func (o origin) stage(c *caller, key string) api.Record {
	c.Helper()
	o.build(c, key)
	r := c.lookup(key)
	if r.State != o.state {
		c.Fatalf("staged a record as %s, but it is %+v", o.name, r)
	}
	return r
}

// runFrom runs a subtest for each origin, and gives it the record of key in that origin's state.
func (c *caller) runFrom(origins []origin, name string, test func(*caller, api.Record)) {
	for _, from := range origins {
		c.run(name+"/"+from.name, func(c *caller) { test(c, from.stage(c, key)) })
	}
}

// stepOf returns the step under which origins claim k.
func stepOf(k string) string {
	if k == key {
		return step
	}
	return "step of " + k
}

// firstClaim returns the claim that origins start with.
func firstClaim(key string) api.Claim {
	return api.Claim{
		Key: key, Fingerprint: fingerprint, Step: stepOf(key), Lease: lease, TTL: ttl, Attempt: attempt, Note: note,
	}
}

// grant makes the first claim of key, and returns its token.
func (c *caller) grant(key string) api.Token {
	c.Helper()
	return c.expect(api.Claimed, firstClaim(key)).Token
}

// lapse claims key, lets the lease run out, and returns the token.
func (c *caller) lapse(key, attempt string) api.Token {
	c.Helper()
	claim := firstClaim(key)
	claim.Lease, claim.Attempt = time.Millisecond, attempt
	c.expect(api.Claimed, claim)
	return c.expect(api.OK, api.Lookup{Key: key, Wait: waitLimit}).Token
}

// takeOver lets the first claim of key lapse, and takes it over for the given lease.
func (c *caller) takeOver(key string, lease time.Duration, reconcile bool) {
	c.Helper()
	lost := c.lapse(key, "a lost attempt")
	c.expect(api.Claimed, api.Claim{Key: key, Takeover: lost, Reconcile: reconcile, Lease: lease, Attempt: attempt})
}

var (
	absent = origin{"absent", api.StateAbsent, func(*caller, string) {}}

	pending = origin{"pending", api.StatePending, func(c *caller, key string) { c.grant(key) }}

	inDoubt = origin{"in doubt", api.StateInDoubt, func(c *caller, key string) { c.lapse(key, attempt) }}

	takenOver = origin{"taken over", api.StatePending, func(c *caller, key string) { c.takeOver(key, lease, false) }}

	reconciling = origin{"held by a reconciler", api.StatePending, func(c *caller, key string) { c.takeOver(key, lease, true) }}

	inDoubtAgain = origin{"in doubt after a takeover", api.StateInDoubt, func(c *caller, key string) {
		c.takeOver(key, time.Millisecond, false)
		c.untilState(key, api.StateInDoubt)
	}}

	unreconciled = origin{"in doubt after a reconciler", api.StateInDoubt, func(c *caller, key string) {
		c.takeOver(key, time.Millisecond, true)
		c.untilState(key, api.StateInDoubt)
	}}

	committed = origin{"committed", api.StateCommitted, func(c *caller, key string) {
		c.expect(api.OK, api.Commit{Key: key, Token: c.grant(key), Result: result})
	}}

	marked = origin{"marked", api.StateCommitted, func(c *caller, key string) {
		c.expect(api.Claimed, markOf(firstClaim(key), result))
	}}

	released = origin{"released", api.StateReleased, func(c *caller, key string) {
		c.expect(api.OK, api.Release{Key: key, Token: c.grant(key)})
	}}

	withdrawn = origin{"withdrawn before its claim came", api.StateReleased, func(c *caller, key string) {
		c.expect(api.OK, api.Release{Key: key, Attempt: attempt})
	}}

	reopened = origin{"marked and reopened", api.StateReleased, func(c *caller, key string) {
		c.expect(api.OK, api.Reopen{Key: key, Token: marked.stage(c, key).Token, Note: note})
	}}

	sealed = origin{"sealed by its holder", api.StateSealed, func(c *caller, key string) {
		c.expect(api.OK, api.Seal{Key: key, Token: c.grant(key), TTL: ttl})
	}}

	sealedUnseen = origin{"sealed before its claim came", api.StateSealed, func(c *caller, key string) {
		c.expect(api.OK, api.Seal{Key: key, TTL: ttl})
	}}

	expired = origin{"expired", api.StateAbsent, func(c *caller, key string) {
		c.expect(api.Claimed, api.Mark{
			Key: key, Fingerprint: "old", Step: stepOf(key), TTL: time.Millisecond, Attempt: attempt, Note: "old", Result: result,
		})
		c.untilState(key, api.StateAbsent)
	}}
)

// These list the origins of each state, and then those of each group of states.
var (
	anyAbsent    = []origin{absent, expired}
	anyPending   = []origin{pending, takenOver, reconciling}
	anyInDoubt   = []origin{inDoubt, inDoubtAgain, unreconciled}
	anyCommitted = []origin{committed, marked}
	anyReleased  = []origin{released, withdrawn, reopened}
	anySealed    = []origin{sealed, sealedUnseen}

	anyOpen    = slices.Concat(anyPending, anyInDoubt)
	anyFree    = slices.Concat(anyAbsent, anyReleased)
	anyHeld    = slices.Concat(anyOpen, anyCommitted)
	anySettled = slices.Concat(anyCommitted, anyReleased, anySealed)
	anyOrigin  = slices.Concat(anyAbsent, anyOpen, anySettled)
)
