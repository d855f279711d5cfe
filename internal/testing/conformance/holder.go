package conformance

import (
	"slices"
	"time"

	"github.com/onceward/onceward/api"
)

func testCommit(c *caller) {
	c.check([]rule{{
		name: "it stores the result and starts the TTL",
		from: anyOpen, op: api.Commit{Key: key, Token: itsToken, Result: result}, want: api.OK,
		then: []change{settled(api.StateCommitted), withResult(result)},
	}, {
		name: "its note replaces the record's",
		from: []origin{pending}, op: api.Commit{Key: key, Token: itsToken, Note: "new"}, want: api.OK,
		then: []change{settled(api.StateCommitted), withNote("new")},
	}, {
		name: "an empty note clears the record's",
		from: []origin{pending}, op: api.Commit{Key: key, Token: itsToken, Note: api.Empty}, want: api.OK,
		then: []change{settled(api.StateCommitted), withNote("")},
	}, {
		name: "a repeat changes nothing",
		from: anyCommitted, op: api.Commit{Key: key, Token: itsToken, Result: result, Note: "new"}, want: api.OK,
	}, {
		name: "a repeat with another result is a mismatch",
		from: anyCommitted, op: api.Commit{Key: key, Token: itsToken, Result: []byte("2")}, want: api.Mismatch,
	}, {
		name: "a repeat with no result is a mismatch",
		from: anyCommitted, op: api.Commit{Key: key, Token: itsToken}, want: api.Mismatch,
	}, {
		name: "a token that was given back is stale",
		from: []origin{released, sealed}, op: api.Commit{Key: key, Token: itsToken}, want: api.Stale,
	}})
	c.checkWrongToken(api.Commit{Key: key, Token: wrongToken, Result: result, Note: "new"})
}

func testRenew(c *caller) {
	c.check([]rule{{
		name: "the record is pending for the lease from now",
		from: anyPending, op: api.Renew{Key: key, Token: itsToken, Lease: time.Hour}, want: api.OK,
		then: []change{leased(time.Hour)},
	}, {
		name: "a first holder that is heard from again ends the doubt",
		from: []origin{inDoubt}, op: api.Renew{Key: key, Token: itsToken, Lease: time.Hour}, want: api.OK,
		then: []change{leased(time.Hour), silenceEnded, doubtEnded},
	}, {
		name: "one that took over does not, since the first may still have run",
		from: []origin{inDoubtAgain}, op: api.Renew{Key: key, Token: itsToken, Lease: time.Hour}, want: api.OK,
		then: []change{leased(time.Hour), silenceEnded},
	}, {
		name: "a reconciler that is heard from again moves neither time",
		from: []origin{unreconciled}, op: api.Renew{Key: key, Token: itsToken, Lease: time.Hour}, want: api.OK,
		then: []change{leased(time.Hour)},
	}, {
		name: "the lease defaults to 30s, even if that shortens it",
		from: anyPending, op: api.Renew{Key: key, Token: itsToken}, want: api.OK,
		then: []change{leased(30 * time.Second)},
	}, {
		name: "a settled record cannot be renewed",
		from: anySettled, op: api.Renew{Key: key, Token: itsToken}, want: api.Stale,
	}})
	c.checkWrongToken(api.Renew{Key: key, Token: wrongToken})

	c.run("a holder that renews in doubt forestalls the takeover", func(c *caller) {
		token := inDoubt.stage(c, key).Token
		c.expect(api.OK, api.Renew{Key: key, Token: token, Lease: lease})
		c.expect(api.InProgress, api.Claim{Key: key, Takeover: token})
	})
}

func testAbandon(c *caller) {
	c.check([]rule{{
		name: "the lease ends now",
		from: []origin{pending}, op: api.Abandon{Key: key, Token: itsToken}, want: api.OK,
		then: []change{leaseEnded, doubtBegan, fellSilent},
	}, {
		name: "after a takeover the doubt keeps its age",
		from: []origin{takenOver}, op: api.Abandon{Key: key, Token: itsToken}, want: api.OK,
		then: []change{leaseEnded, fellSilent},
	}, {
		name: "a reconciler moves neither time",
		from: []origin{reconciling}, op: api.Abandon{Key: key, Token: itsToken}, want: api.OK,
		then: []change{leaseEnded},
	}, {
		name: "its note replaces the record's",
		from: []origin{pending}, op: api.Abandon{Key: key, Token: itsToken, Note: "new"}, want: api.OK,
		then: []change{leaseEnded, doubtBegan, fellSilent, withNote("new")},
	}, {
		name: "a lease that has ended keeps its end, but its holder was at work until now",
		from: []origin{inDoubt, inDoubtAgain}, op: api.Abandon{Key: key, Token: itsToken, Note: "new"}, want: api.OK,
		then: []change{fellSilent, withNote("new")},
	}, {
		name: "a reconciler whose lease has ended changes only the note",
		from: []origin{unreconciled}, op: api.Abandon{Key: key, Token: itsToken, Note: "new"}, want: api.OK,
		then: []change{withNote("new")},
	}, {
		name: "a settled record cannot be put in doubt",
		from: anySettled, op: api.Abandon{Key: key, Token: itsToken}, want: api.Stale,
	}})
	c.checkWrongToken(api.Abandon{Key: key, Token: wrongToken, Note: "new"})

	c.run("it can be repeated until the record is taken over", func(c *caller) {
		abandon := api.Abandon{Key: key, Token: c.grant(key)}
		first := c.expect(api.OK, abandon)
		c.equal("lease_until", c.expect(api.OK, abandon).LeaseUntil, first.LeaseUntil)
		c.expect(api.InDoubt, firstClaim(key))
		c.expect(api.Claimed, api.Claim{Key: key, Takeover: abandon.Token})
		c.expect(api.Stale, abandon)
	})
}

func testRelease(c *caller) {
	c.check([]rule{{
		name: "it frees the key and starts the TTL",
		from: anyOpen, op: api.Release{Key: key, Token: itsToken}, want: api.OK,
		then: []change{settled(api.StateReleased)},
	}, {
		name: "its note replaces the record's",
		from: []origin{pending}, op: api.Release{Key: key, Token: itsToken, Note: "new"}, want: api.OK,
		then: []change{settled(api.StateReleased), withNote("new")},
	}, {
		name: "a repeat changes nothing",
		from: []origin{released}, op: api.Release{Key: key, Token: itsToken, Note: "new"}, want: api.OK,
	}, {
		name: "what ran or was sealed cannot be freed",
		from: slices.Concat(anyCommitted, anySealed), op: api.Release{Key: key, Token: itsToken}, want: api.Stale,
	}})
	c.checkWrongToken(api.Release{Key: key, Token: wrongToken, Note: "new"})

	c.run("a late repeat does not free the next holder's grant", func(c *caller) {
		old := released.stage(c, key).Token
		next := c.expect(api.Claimed, api.Claim{Key: key, Lease: lease})
		c.equal("the record", c.expect(api.Stale, api.Release{Key: key, Token: old}), next)
	})
}

// testWithdraw tests a withdrawal, which is a release that names an attempt instead of a token.
func testWithdraw(c *caller) {
	withdraw := api.Release{Key: key, Attempt: attempt}

	c.check([]rule{{
		name: "an absent key is released for 24h",
		from: anyAbsent, op: api.Release{Key: key, Attempt: attempt, Note: "new"}, want: api.OK,
		then: []change{created, withTTL(day), settled(api.StateReleased), withNote("new")},
	}, {
		name: "a claim that was granted is released",
		from: []origin{pending, inDoubt}, op: withdraw, want: api.OK,
		then: []change{settled(api.StateReleased)},
	}, {
		name: "a repeat changes nothing",
		from: anyReleased, op: api.Release{Key: key, Attempt: attempt, Note: "new"}, want: api.OK,
	}, {
		name: "a takeover cannot be withdrawn, for the first holder may have run",
		from: []origin{takenOver, reconciling, inDoubtAgain, unreconciled}, op: withdraw, want: api.Stale,
	}, {
		name: "what ran or was sealed cannot be withdrawn",
		from: slices.Concat(anyCommitted, anySealed), op: withdraw, want: api.Stale,
	}, {
		name: "another attempt is stale",
		from: slices.Concat(anyOpen, anySettled), op: api.Release{Key: key, Attempt: "another"}, want: api.Stale,
	}})

	c.run("a renewed takeover still cannot be withdrawn", func(c *caller) {
		c.expect(api.OK, api.Renew{Key: key, Token: takenOver.stage(c, key).Token})
		c.expect(api.Stale, withdraw)
	})

	c.run("a claim after a released takeover can be withdrawn", func(c *caller) {
		c.expect(api.OK, api.Release{Key: key, Token: takenOver.stage(c, key).Token})
		c.expect(api.Claimed, api.Claim{Key: key, Attempt: "next"})
		c.expect(api.OK, api.Release{Key: key, Attempt: "next"})
	})
}
