package conformance

import (
	"strings"
	"time"

	"github.com/onceward/onceward/api"
)

func testSteps(c *caller) {
	rival := api.Claim{Key: "k2", Step: step, Lease: lease}

	c.runFrom(anyHeld, "another key is refused and told the holder", func(c *caller, r api.Record) {
		holder := withoutResult(r)
		c.equal("a claim's record", c.expect(api.StepHeld, rival), holder)
		c.equal("a keyless claim's record", c.expect(api.StepHeld, api.Claim{Step: step}), holder)
		c.equal("a mark's record", c.expect(api.StepHeld, api.Mark{Key: "k2", Step: step}), holder)
		c.equal("the records", c.list(api.List{}), []api.Record{holder})
	})

	c.runFrom([]origin{released, sealed, expired}, "the step passes to another key", func(c *caller, _ api.Record) {
		next := c.expect(api.Claimed, rival)
		c.equal("the step's holder", c.expect(api.StepHeld, api.Claim{Key: "k3", Step: step}), next)
	})

	c.run("a released key is refused the step that it lost", func(c *caller) {
		before := released.stage(c, key)
		next := c.expect(api.Claimed, rival)
		c.equal("the step's holder", c.expect(api.StepHeld, api.Claim{Key: key, Step: step}), next)
		c.equal("the released record", c.lookup(key), before)
	})

	c.run("the rows around step_held keep their order", func(c *caller) {
		c.grant(key)
		sealedUnseen.stage(c, "sealed")
		withdrawn.stage(c, "withdrawn")
		pending.stage(c, "pending")
		c.expect(api.Sealed, api.Claim{Key: "sealed", Step: step})
		c.expect(api.Expired, api.Claim{Key: unknownMinted, Step: step})
		c.expect(api.Stale, api.Claim{Key: "absent", Step: step, Takeover: wrongToken})
		c.expect(api.Stale, api.Claim{Key: "withdrawn", Step: step, Attempt: attempt})
		c.expect(api.Mismatch, api.Claim{Key: "pending", Step: step, Fingerprint: fingerprint})
	})

	c.run("free_step lets the step go and keeps the result", func(c *caller) {
		done := c.expect(api.OK, api.Commit{Key: key, Token: c.grant(key), Result: result, FreeStep: true})
		c.expect(api.Claimed, rival)
		c.equal("the first key's record", c.expect(api.Replay, firstClaim(key)), done)
	})

	for name, first := range map[string]struct {
		freeStep bool
		want     api.Outcome
	}{
		"a repeated commit cannot free the step":      {false, api.StepHeld},
		"a repeated commit cannot take the step back": {true, api.Claimed},
	} {
		c.run(name, func(c *caller) {
			token := c.grant(key)
			c.expect(api.OK, api.Commit{Key: key, Token: token, FreeStep: first.freeStep})
			c.expect(api.OK, api.Commit{Key: key, Token: token, FreeStep: !first.freeStep})
			c.expect(first.want, rival)
		})
	}

	c.run("a key that moved to another step has left the first", func(c *caller) {
		released.stage(c, key)
		moved := c.expect(api.Claimed, api.Claim{Key: key, Step: "s2", Lease: lease})
		c.expect(api.Claimed, rival)
		c.equal("the second step's holder", c.expect(api.StepHeld, api.Claim{Key: "k3", Step: "s2"}), moved)
	})

	c.run("a key that moves on does not free its successor's step", func(c *caller) {
		released.stage(c, key)
		next := c.expect(api.Claimed, rival)
		c.expect(api.Claimed, api.Claim{Key: key, Step: "s2"})
		c.equal("the step's holder", c.expect(api.StepHeld, api.Claim{Key: "k3", Step: step}), next)
	})

	c.run("a step belongs to its namespace, and is not a key", func(c *caller) {
		c.grant(key)
		c.sibling("-other").expect(api.Claimed, rival)
		c.expect(api.Claimed, api.Claim{Key: step, Step: key})
	})
}

// unknownMinted looks like a minted key, but no store made it.
const unknownMinted = api.MintedPrefix + "invented"

func testMintedKeys(c *caller) {
	keyless := api.Claim{Step: step, Lease: lease, TTL: time.Hour, Attempt: attempt}
	withdraw := api.Release{Step: step, Attempt: attempt}

	c.run("a claim without a key gets one, and so does its resend", func(c *caller) {
		r := c.expect(api.Claimed, keyless)
		const base64Of128Bits = 22
		if id, ok := strings.CutPrefix(r.Key, "onceward_"); !ok || len(id) < base64Of128Bits {
			c.Errorf("the key is %q, want onceward_ and 128 bits", r.Key)
		}
		c.equal("the resend's record", c.expect(api.Claimed, keyless), r)
		c.equal("the record by key", c.lookup(r.Key), r)
		c.expect(api.InProgress, api.Claim{Key: r.Key, Step: step})
	})

	c.run("namespace, step and attempt each change the key", func(c *caller) {
		seen := map[string]bool{}
		mint := func(c *caller, step, attempt string) {
			r := c.expect(api.Claimed, api.Claim{Step: step, Attempt: attempt})
			c.expect(api.OK, api.Release{Key: r.Key, Token: r.Token})
			if seen[r.Key] {
				c.Errorf("step %q and attempt %q got the key %s again", step, attempt, r.Key)
			}
			seen[r.Key] = true
		}
		mint(c, "ab", "c")
		mint(c, "ab", "d")
		mint(c, "b", "c")
		mint(c, "a", "bc")
		mint(c.sibling("a"), "b", "c")
		mint(c, "ab", "")
		mint(c, "ab", "")
	})

	c.run("a resend replays after a reconciler has committed and freed the step", func(c *caller) {
		lost := c.expect(api.Claimed, api.Claim{Step: step, Lease: time.Millisecond, Attempt: attempt})
		found := c.expect(api.OK, api.Lookup{Step: step, Wait: waitLimit})
		c.equal("the key found by step", found.Key, lost.Key)
		taken := c.expect(api.Claimed, api.Claim{Key: found.Key, Takeover: found.Token})
		done := c.expect(api.OK, api.Commit{Key: found.Key, Token: taken.Token, Result: result, FreeStep: true})
		c.equal("the resend's record", c.expect(api.Replay, keyless), done)
	})

	c.run("a withdrawal by step releases the minted key", func(c *caller) {
		minted := c.expect(api.Claimed, keyless).Key
		r := c.expect(api.OK, withdraw)
		c.equal("the key", r.Key, minted)
		c.equal("the state", r.State, api.StateReleased)
		c.expect(api.Stale, keyless)
		c.expect(api.Claimed, api.Claim{Key: minted, Step: step})
	})

	c.run("a withdrawal by step bars the claim that comes after it", func(c *caller) {
		r := c.expect(api.OK, withdraw)
		c.equal("the late claim's record", c.expect(api.Stale, keyless), r)
		c.equal("the step's record", c.lookupStep(step), c.absentStep())
		c.expect(api.Claimed, api.Claim{Step: step})
	})

	c.run("a withdrawal by step leaves another attempt's grant alone", func(c *caller) {
		other := c.expect(api.Claimed, api.Claim{Step: step, Lease: lease})
		c.expect(api.OK, withdraw)
		c.equal("the step's record", c.lookupStep(step), other)
	})

	c.run("a sealed one refuses the resend", func(c *caller) {
		r := c.expect(api.Claimed, keyless)
		c.expect(api.OK, api.Seal{Key: r.Key, Token: r.Token})
		c.expect(api.Sealed, keyless)
	})

	c.run("an invented one is refused", func(c *caller) { c.expectUnknown(unknownMinted) })

	c.run("an expired one is refused", func(c *caller) {
		r := c.expect(api.Claimed, api.Claim{Step: step, TTL: time.Millisecond})
		c.expect(api.OK, api.Commit{Key: r.Key, Token: r.Token})
		c.untilState(r.Key, api.StateAbsent)
		c.expectUnknown(r.Key)
	})
}

// expectUnknown checks that no operation can create a record for a minted key that has none.
func (c *caller) expectUnknown(minted string) {
	c.equal("the record", c.expect(api.Expired, api.Claim{Key: minted, Step: step}), c.absent(minted))
	c.expect(api.Expired, api.Claim{Key: minted, Takeover: wrongToken})
	c.expect(api.Expired, api.Mark{Key: minted})
	c.expect(api.Expired, api.Seal{Key: minted})
	c.expect(api.Stale, api.Release{Key: minted, Attempt: attempt})
	c.equal("the record afterwards", c.lookup(minted), c.absent(minted))
}
