package conformance

import (
	"time"

	"github.com/onceward/onceward/api"
)

// markOf returns the mark that has the fields of claim, and stores result.
func markOf(claim api.Claim, result []byte) api.Mark {
	return api.Mark{
		Key: claim.Key, Fingerprint: claim.Fingerprint, Step: claim.Step, TTL: claim.TTL,
		Attempt: claim.Attempt, Note: claim.Note, Result: result,
	}
}

func testMark(c *caller) {
	for _, r := range refusalsOfClaim {
		r.op = markOf(r.op.(api.Claim), []byte("2"))
		c.check([]rule{r})
	}

	retry := markOf(retriedClaim, []byte("2"))
	resend := replace(retry, "Attempt", "", attempt)

	c.check([]rule{{
		name: "a free key is claimed and committed at once",
		from: anyFree, op: retry, want: api.Claimed,
		then: []change{
			granted(api.Record{Fingerprint: fingerprint, Step: step, TTL: time.Hour, Note: "new"}),
			settled(api.StateCommitted), withResult(retry.Result),
		},
	}, {
		name: "fields left out take their defaults",
		from: anyFree, op: api.Mark{Key: key}, want: api.Claimed,
		then: []change{granted(api.Record{TTL: day}), settled(api.StateCommitted)},
	}, {
		name: "a resend is claimed again, with the first result",
		from: []origin{marked}, op: resend, want: api.Claimed,
	}, {
		name: "the attempt of a claim that was committed gets the result",
		from: []origin{committed}, op: resend, want: api.Replay,
	}, {
		name: "the attempt of a pending claim is in progress",
		from: anyPending, op: resend, want: api.InProgress,
	}, {
		name: "a sealed key stays sealed",
		from: anySealed, op: retry, want: api.Sealed,
	}})

	c.run("two marks with only a key are not one attempt", func(c *caller) {
		first := c.expect(api.Claimed, api.Mark{Key: key})
		c.equal("the record", c.expect(api.Replay, api.Mark{Key: key}), first)
	})
}
