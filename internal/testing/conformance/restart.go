package conformance

import (
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
)

func testRestart(c *caller) {
	c.run("every record is kept, with what no answer shows", func(c *caller) {
		var records []api.Record
		for _, from := range anyOrigin {
			records = append(records, from.stage(c, from.name))
		}
		c.expect(api.OK, api.Commit{Key: key, Token: c.grant(key), Result: everyByte(), FreeStep: true})
		keyless := api.Claim{Step: "keyless", Lease: lease, Attempt: attempt}
		minted := c.expect(api.Claimed, keyless)
		open := c.list(api.List{State: api.StatePending})

		c.setPolicy(api.SetPolicy{MaxOpen: new(int64(100))})
		usage, history := c.usage(), c.history(reopened.name)

		c.target.Restart()

		c.equal("the policy and the records", fmt.Sprint(c.usage().Policy, c.usage().Records), fmt.Sprint(usage.Policy, usage.Records))
		c.equal("a history", c.history(reopened.name), history)
		for _, r := range records {
			c.equal("the record", c.lookup(r.Key), r)
		}
		c.equal("the pending records", c.list(api.List{State: api.StatePending}), open)
		c.equal("the replayed result", c.expect(api.Replay, firstClaim(key)).Result, everyByte())
		c.equal("the keyless resend's record", c.expect(api.Claimed, keyless), minted)

		c.expect(api.Claimed, firstClaim(pending.name))
		c.expect(api.Claimed, api.Mark{Key: marked.name, Fingerprint: fingerprint, Step: stepOf(marked.name), Attempt: attempt})
		c.expect(api.Stale, firstClaim(withdrawn.name))
		c.expect(api.Stale, api.Release{Key: takenOver.name, Attempt: attempt})
		c.expect(api.StepHeld, api.Claim{Step: stepOf(committed.name)})
		c.rises(minted.Token, c.expect(api.Claimed, api.Claim{Step: step}).Token)
	})

	c.run("time and tokens go on, though the last grant has expired", func(c *caller) {
		silent := pending.stage(c, "lapsed")
		last := c.expect(api.Claimed, api.Mark{Key: key})
		c.advance(2 * day)
		c.provokeSweep()

		c.target.Restart()

		c.equal("the records", c.list(api.List{}), []api.Record{lapsed(silent)})
		c.rises(last.Token, c.expect(api.Claimed, api.Claim{Key: last.Key, Lease: time.Millisecond}).Token)
		c.untilState(last.Key, api.StateInDoubt)
	})
}
