package conformance

import (
	"fmt"

	"github.com/onceward/onceward/api"
)

// racers is how many calls take part in a race.
const racers = 32

func testRaces(c *caller) {
	for _, race := range []struct {
		name   string
		from   origin
		op     func(i int) api.Op
		winner api.Outcome
		losers api.Outcome
	}{
		{"one claim of a key is granted", absent, func(int) api.Op {
			return api.Claim{Key: key, Lease: lease}
		}, api.Claimed, api.InProgress},
		{"one mark of a key is granted", absent, func(i int) api.Op {
			return api.Mark{Key: key, Result: fmt.Append(nil, i)}
		}, api.Claimed, api.Replay},
		{"one key gets a step", absent, func(i int) api.Op {
			return api.Claim{Key: fmt.Sprint(key, i), Step: step, Lease: lease}
		}, api.Claimed, api.StepHeld},
		{"one key is minted for a step", absent, func(int) api.Op {
			return api.Claim{Step: step, Lease: lease}
		}, api.Claimed, api.StepHeld},
		{"one reconciler takes over", inDoubt, func(int) api.Op {
			return api.Claim{Key: key, Takeover: itsToken, Lease: lease}
		}, api.Claimed, api.InProgress},
		{"one retry runs what was resolved as not run", resolvedAsNotRun, func(int) api.Op {
			return api.Claim{Key: key, Fingerprint: fingerprint, Step: step, Lease: lease}
		}, api.Claimed, api.InProgress},
		{"one result is committed", pending, func(i int) api.Op {
			return api.Commit{Key: key, Token: itsToken, Result: fmt.Append(nil, i)}
		}, api.OK, api.Mismatch},
	} {
		c.run(race.name, func(c *caller) {
			token := race.from.stage(c, key).Token
			answers := c.race(func(i int) api.Op { return withToken(race.op(i), token) })
			if len(answers[race.winner]) != 1 || len(answers[race.losers]) != racers-1 {
				c.Fatalf("got %d %s and %d %s of %d, want one winner",
					len(answers[race.winner]), race.winner, len(answers[race.losers]), race.losers, racers)
			}
			won := answers[race.winner][0]
			c.equal("the record", c.lookup(won.Key), won)
			c.equal("the keys", c.keys(api.List{}), []string{won.Key})
			for _, lost := range answers[race.losers] {
				c.equal("a loser's record", withoutResult(lost), withoutResult(won))
			}
		})
	}

	c.run("copies of one claim share one grant", func(c *caller) {
		answers := c.race(func(int) api.Op { return firstClaim(key) })
		want := c.lookup(key)
		c.equal("attempts", want.Attempts, 1)
		c.equal("the number granted", len(answers[api.Claimed]), racers)
		for _, r := range answers[api.Claimed] {
			c.equal("the record", r, want)
		}
	})

	c.run("a claim and a seal do not both succeed", func(c *caller) {
		for _, key := range numbered(racers) {
			claim, seal := c.start(firstClaim(key)), c.start(api.Seal{Key: key})
			got := [2]api.Outcome{c.await(claim).Outcome, c.await(seal).Outcome}
			if got != [2]api.Outcome{api.Claimed, api.InProgress} && got != [2]api.Outcome{api.Sealed, api.OK} {
				c.Errorf("the claim got %s and the seal %s", got[0], got[1])
			}
		}
	})

	c.run("concurrent grants have distinct tokens", func(c *caller) {
		tokens := map[api.Token]bool{}
		for _, r := range c.race(func(i int) api.Op { return api.Claim{Key: fmt.Sprint(key, i)} })[api.Claimed] {
			tokens[r.Token] = true
		}
		c.equal("the number of tokens", len(tokens), racers)
	})
}

var resolvedAsNotRun = origin{"resolved as not run", api.StateReleased, func(c *caller, key string) {
	c.expect(api.OK, api.Release{Key: key, Token: takenOver.stage(c, key).Token})
}}

// race starts many calls at once, and returns their records by outcome.
func (c *caller) race(op func(i int) api.Op) map[api.Outcome][]api.Record {
	c.Helper()
	calls := make([]<-chan reply, racers)
	for i := range calls {
		calls[i] = c.start(op(i))
	}
	records := map[api.Outcome][]api.Record{}
	for _, call := range calls {
		answer := c.await(call)
		records[answer.Outcome] = append(records[answer.Outcome], answer.Record)
	}
	return records
}
