package conformance

import (
	"time"

	"github.com/onceward/onceward/api"
)

func testMark(c *caller) {
	retry := api.Mark{Key: key, Fingerprint: fingerprint, Step: step, TTL: time.Hour, Note: "new", Result: []byte("2")}
	resend := retry
	resend.Attempt = attempt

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
		name: "a retry gets the first result",
		from: anyCommitted, op: retry, want: api.Replay,
	}, {
		name: "the attempt of a claim that was committed gets the result",
		from: []origin{committed}, op: resend, want: api.Replay,
	}, {
		name: "the attempt of a pending claim is in progress",
		from: anyPending, op: resend, want: api.InProgress,
	}, {
		name: "a retry is in progress",
		from: anyPending, op: retry, want: api.InProgress,
	}, {
		name: "a record stays in doubt",
		from: []origin{inDoubt}, op: resend, want: api.InDoubt,
	}, {
		name: "another fingerprint is a mismatch, even under the same attempt",
		from: anyHeld, op: api.Mark{Key: key, Fingerprint: "1000", Step: step, Attempt: attempt}, want: api.Mismatch,
	}, {
		name: "another step is a mismatch",
		from: anyHeld, op: api.Mark{Key: key, Fingerprint: fingerprint, Step: "other"}, want: api.Mismatch,
	}, {
		name: "the attempt that was released is stale",
		from: anyReleased, op: resend, want: api.Stale,
	}, {
		name: "a sealed key stays sealed",
		from: anySealed, op: retry, want: api.Sealed,
	}})

	c.run("two marks with only a key are not one attempt", func(c *caller) {
		first := c.expect(api.Claimed, api.Mark{Key: key})
		c.equal("the record", c.expect(api.Replay, api.Mark{Key: key}), first)
	})
}
