package conformance

import (
	"bytes"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
)

func testBatch(c *caller) {
	c.run("each operation sees those before it", func(c *caller) {
		token := c.grant(key)
		rival := api.Claim{Key: "k2", Step: step, Lease: lease}
		results := c.batch(
			rival, // The first key holds the step.
			api.Renew{Key: key, Token: token},
			api.Abandon{Key: key, Token: token},
			firstClaim(key), // The abandon has left it in doubt.
			api.Commit{Key: key, Token: token, Result: result, FreeStep: true},
			firstClaim(key), // It gets the result.
			rival,           // The commit has freed the step.
			rival,           // It is running now.
			api.Lookup{Step: step},
			api.Release{Key: "k3", Attempt: attempt},
			api.Mark{Key: "k3", Attempt: attempt}, // Its attempt has been withdrawn.
			api.Seal{Key: "k3"},
			api.Mark{Key: "k3"}, // The key is sealed.
		)
		c.equal("the outcomes", outcomes(results), []string{
			"step_held", "ok", "ok", "in_doubt", "ok", "replay", "claimed", "in_progress", "ok", "ok", "stale", "ok", "sealed",
		})
		c.equal("the replayed record", results[5].Record, c.lookup(key))
		c.equal("the step's record", results[8].Record, c.lookup("k2"))
	})

	c.run("a lookup does not see the operations after it", func(c *caller) {
		results := c.batch(api.Lookup{Key: key}, api.Mark{Key: key, Result: result}, api.Lookup{Key: key})
		c.equal("the record before", results[0].Record, c.absent(key))
		c.equal("the record after", results[2].Record, c.lookup(key))
	})

	c.run("lookups alone are answered in order, across namespaces", func(c *caller) {
		other := c.sibling("-other")
		here, there := committed.stage(c, key), pending.stage(other, key)
		results := c.batch(api.Lookup{Namespace: other.namespace, Key: key}, api.Lookup{Key: "k2"}, api.Lookup{Step: step})
		for i, want := range []api.Record{there, c.absent("k2"), here} {
			c.equal("the record", results[i].Record, want)
		}
	})

	c.run("a bad operation gets an error in its place, and the rest go ahead", func(c *caller) {
		results := c.batch(
			api.Claim{},
			api.Mark{Key: "a"},
			api.Mark{Key: "b", Note: padded("", api.MaxNoteBytes+1)},
			api.Lookup{Key: "a", Wait: time.Second},
			api.Mark{Key: "c"},
		)
		c.equal("the outcomes", outcomes(results), []string{"invalid", "claimed", "too_large", "invalid", "claimed"})
		c.refused(results[0].Err, api.Invalid, "key")
		c.refused(results[2].Err, api.TooLarge, "note")
		c.refused(results[3].Err, api.Invalid, "wait")
		c.equal("the keys", c.keys(api.List{}), []string{"a", "c"})
	})

	c.run("a lookup that waits is refused, even as the only operation", func(c *caller) {
		c.refused(c.batch(api.Lookup{Key: key, Wait: time.Second})[0].Err, api.Invalid, "wait")
	})

	c.run("an empty batch has no results", func(c *caller) {
		c.equal("the results", c.batch(), []api.Result{})
	})

	c.run("1000 operations get rising tokens", func(c *caller) {
		keys := numbered(1000)
		var last api.Token
		for i, r := range c.batch(marks(keys, nil)...) {
			c.equal("the key", r.Record.Key, keys[i])
			c.rises(last, r.Record.Token)
			last = r.Record.Token
		}
	})

	c.run("1001 operations are refused whole", func(c *caller) {
		_, err := c.tryBatch(marks(numbered(1001), nil))
		c.refused(err, api.TooLarge, "1000")
		c.equal("the keys", c.keys(api.List{}), []string{})
	})

	c.run("one attempt", testBatchAttempt)
	c.run("size", testBatchSize)
}

func testBatchAttempt(c *caller) {
	claim, mark := api.Claim{Key: key, Attempt: attempt}, api.Mark{Key: key, Attempt: attempt}
	minting := api.Claim{Step: step, Attempt: attempt}
	for _, repeat := range []struct {
		name, outcome string
		op            api.Op
	}{{"claims", "in_progress", claim}, {"marks", "replay", mark}, {"claims that mint a key", "in_progress", minting}} {
		c.run("is granted once to three "+repeat.name+", and again to a resend of the batch", func(c *caller) {
			ops := slices.Repeat([]api.Op{repeat.op}, 3)
			first, resent := c.batch(ops...), c.batch(ops...)
			c.equal("the outcomes", outcomes(first), []string{"claimed", repeat.outcome, repeat.outcome})
			c.equal("the resend's outcomes", outcomes(resent), outcomes(first))
			c.equal("the resend's grant", resent[0].Record, first[0].Record)
		})
	}

	c.run("is granted once to a minted key, whether or not it is spelt out", func(c *caller) {
		spelt := minting
		spelt.Key = c.batch(minting)[0].Record.Key
		c.equal("the outcomes", outcomes(c.batch(spelt, minting)), []string{"claimed", "in_progress"})
	})

	c.run("is granted once to two takeovers", func(c *caller) {
		takeover := api.Claim{Key: key, Takeover: c.grant(key), Attempt: "the reconciler's"}
		results := c.batch(api.Abandon{Key: key, Token: takeover.Takeover}, takeover, takeover)
		c.equal("the outcomes", outcomes(results), []string{"ok", "claimed", "in_progress"})
	})

	c.run("may be reused across keys, steps and namespaces", func(c *caller) {
		elsewhere := api.Claim{Namespace: c.sibling("-other").namespace, Key: key, Attempt: attempt}
		results := c.batch(claim, elsewhere, api.Mark{Key: "k2", Attempt: attempt}, minting, api.Claim{Step: "s2", Attempt: attempt})
		c.equal("the outcomes", outcomes(results), repeated(5, "claimed"))
	})
}

func testBatchSize(c *caller) {
	c.run("operations over 8 MiB are refused whole", func(c *caller) {
		_, err := c.tryBatch(marks(numbered(8), make([]byte, 1<<20)))
		c.refused(err, api.TooLarge, "8388608")
		c.equal("the keys", c.keys(api.List{}), []string{})
	})

	c.run("8 MiB fits in a request and in a reply, and an answer past it is refused in its place", func(c *caller) {
		keys, large := numbered(8), bytes.Repeat([]byte{0xfe}, 1<<20-1<<10)
		c.equal("the marks' outcomes", outcomes(c.batch(marks(keys, large)...)), repeated(8, "claimed"))

		lookups := convert(keys, func(key string) api.Op { return api.Lookup{Key: key} })
		for _, extra := range []api.Op{api.Lookup{Key: keys[0]}, api.Mark{Key: "extra", Result: large[:16<<10]}} {
			results := c.batch(append(lookups, extra, api.Lookup{Key: "extra"})...)
			c.equal("the outcomes", outcomes(results), append(repeated(8, "ok"), "too_large", "ok"))
			c.equal("the last result that fits", results[7].Record.Result, large)
			c.refused(results[8].Err, api.TooLarge, "8388608")
			c.equal("the refused mark's record", results[9].Record, c.absent("extra"))
		}
		c.equal("the keys", c.keys(api.List{}), keys)
	})
}

// tryBatch executes ops as one batch, which may fail.
func (c *caller) tryBatch(ops []api.Op) ([]api.Result, error) {
	return c.store().Batch(c.Context(), convert(ops, c.scoped)...)
}

// batch executes ops as one batch, and returns a result for each.
func (c *caller) batch(ops ...api.Op) []api.Result {
	c.Helper()
	results, err := c.tryBatch(ops)
	if err != nil || len(results) != len(ops) {
		c.Fatalf("a batch of %d: got %d results and the error %v", len(ops), len(results), err)
	}
	for i, r := range results {
		if r.Err == nil {
			c.observe(ops[i], r.Answer)
		}
	}
	return results
}

// outcomes returns the outcome of each result, or the code of its error.
func outcomes(results []api.Result) []string {
	return convert(results, func(r api.Result) string {
		if r.Err != nil {
			return string(r.Err.Code)
		}
		return string(r.Outcome)
	})
}

func repeated(n int, outcome string) []string { return slices.Repeat([]string{outcome}, n) }

func marks(keys []string, result []byte) []api.Op {
	return convert(keys, func(key string) api.Op { return api.Mark{Key: key, Result: result} })
}
