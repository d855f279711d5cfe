package conformance

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
)

func testPolicy(c *caller) {
	for limit, policy := range map[string]api.SetPolicy{
		"max_bytes": {MaxBytes: new(int64(1))}, "max_ttl": {MaxTTL: new(time.Minute)}, "max_open": {MaxOpen: new(int64(1))},
	} {
		c.run(limit+" refuses new records, and nothing that settles or replays one", func(c *caller) {
			held, other, doubted := pending.stage(c, "held"), pending.stage(c, "other"), pending.stage(c, "doubted")
			pending.stage(c, "open")
			c.setPolicy(policy)
			_, err := c.try(api.Claim{Key: "new"})
			c.refused(err, api.OverLimit, limit, c.namespace)
			c.equal("the refused key", c.lookup("new"), c.absent("new"))

			c.expect(api.Claimed, firstClaim("held"))
			c.expect(api.OK, api.Renew{Key: "held", Token: held.Token})
			c.expect(api.OK, api.Commit{Key: "held", Token: held.Token, Result: everyByte()})
			c.expect(api.Replay, firstClaim("held"))
			c.expect(api.OK, api.Release{Key: "other", Token: other.Token})
			c.expect(api.OK, api.Abandon{Key: "doubted", Token: doubted.Token})
			c.expect(api.Claimed, api.Claim{Key: "doubted", Takeover: doubted.Token})
			_, err = c.try(api.Claim{Key: "other"})
			c.refused(err, api.OverLimit, limit)
			c.sibling("-other").expect(api.Claimed, api.Claim{Key: "new"})

			c.setPolicy(api.SetPolicy{MaxBytes: new(int64(0)), MaxTTL: new(time.Duration(0)), MaxOpen: new(int64(0))})
			c.expect(api.Claimed, api.Claim{Key: "new"})
		})
	}

	c.run("no takeover stretches a record past max_ttl, and no seal but the one that settles it", func(c *caller) {
		c.setPolicy(api.SetPolicy{MaxTTL: new(time.Hour)})
		token := c.expect(api.Claimed, api.Claim{Key: key, TTL: time.Hour}).Token
		c.expect(api.OK, api.Abandon{Key: key, Token: token})
		_, err := c.try(api.Claim{Key: key, Takeover: token, TTL: day})
		c.refused(err, api.OverLimit, "max_ttl", "1h")
		_, err = c.try(api.Seal{Key: key, Token: token, TTL: 2 * day})
		c.refused(err, api.OverLimit, "max_ttl")
		c.expect(api.OK, api.Seal{Key: key, Token: token})
		_, err = c.try(api.Seal{Key: key, TTL: 2 * day})
		c.refused(err, api.OverLimit, "max_ttl")
	})

	c.run("a holder's mark and a withdrawal may overdraw a little", func(c *caller) {
		c.setPolicy(api.SetPolicy{Rate: new(int64(1))})
		results, err := c.store().Batch(c.Context(), c.scoped(api.Claim{Key: key, Note: strings.Repeat("n", 4000)}),
			c.scoped(api.Claim{Key: "second"}), c.scoped(api.Mark{Key: "copy"}), c.scoped(api.Mark{Key: "third"}))
		c.must(err)
		c.equal("the outcomes", convert(results, func(r api.Result) api.Outcome { return r.Outcome }), []api.Outcome{api.Claimed, "", api.Claimed, ""})
		c.setPolicy(api.SetPolicy{Rate: new(int64(0)), MaxBytes: new(c.usage().Bytes + c.usage().HistoryBytes + 200)})
		_, err = c.try(api.Claim{Key: "late"})
		c.refused(err, api.OverLimit, "max_bytes")
		c.expect(api.OK, api.Release{Key: "late", Attempt: "a"})
	})

	c.run("no loop on one key grows the history past max_bytes for long", func(c *caller) {
		token := c.grant(key)
		c.setPolicy(api.SetPolicy{MaxBytes: new(int64(1)), History: api.HistoryAll})
		loop := func() int64 {
			round := []api.Op{api.Renew{Key: key, Token: token}, api.Abandon{Key: key, Token: token, Note: "n"}, api.Redact{Key: key}, api.Commit{Key: key, Token: token - 1}}
			_, err := c.store().Batch(c.Context(), slices.Repeat(convert(round, c.scoped), 20)...)
			c.must(err)
			return c.usage().HistoryBytes
		}
		first := loop()
		c.equal("the history's size after a second loop", loop(), first)
	})

	c.run("a rate allows a second's worth at once, and replays besides", func(c *caller) {
		c.setPolicy(api.SetPolicy{Rate: new(int64(3))})
		var ops []api.Op
		for _, key := range []string{"a", "b", "a", "c", "d"} {
			ops = append(ops, c.scoped(api.Mark{Key: key}))
		}
		results, err := c.store().Batch(c.Context(), ops...)
		c.must(err)
		c.equal("the outcomes", convert(results, func(r api.Result) api.Outcome { return r.Outcome }),
			[]api.Outcome{api.Claimed, api.Claimed, api.Replay, api.Claimed, ""})
		c.refused(results[4].Err, api.OverLimit, "rate")
		c.advance(time.Second)
		c.expect(api.Claimed, api.Mark{Key: "d"})
	})

	c.run("a change keeps the other settings, and is told once", func(c *caller) {
		c.setPolicy(api.SetPolicy{MaxBytes: new(int64(1 << 30)), KeepHistory: new(day)})
		c.setPolicy(api.SetPolicy{Rate: new(int64(5))})
		c.equal("the policy", c.setPolicy(api.SetPolicy{Rate: new(int64(5))}).Policy,
			api.Policy{MaxBytes: 1 << 30, Rate: 5, History: api.HistoryExceptions, KeepHistory: day})
		c.equal("the feed", story(c.events("")), "policy max_bytes=1073741824 keep_history=24h; policy rate=5")

		for field, bad := range map[string]api.SetPolicy{
			"setting": {}, "rate": {Rate: new(int64(-1))}, "history": {History: "some"}, "keep_history": {KeepHistory: new(time.Duration(0))},
		} {
			bad.Namespace = c.namespace
			_, err := c.store().Admin().SetPolicy(c.Context(), bad)
			c.refused(err, api.Invalid, field)
		}
	})

	c.run("the totals follow the records", func(c *caller) {
		totals := func() string { n := c.usage(); return fmt.Sprint(n.Records, n.Open, n.InDoubt) }
		c.expect(api.Claimed, api.Mark{Key: "done", TTL: time.Minute, Result: make([]byte, 5000)})
		c.equal("the thousands of bytes", c.usage().Bytes/1000, int64(5))
		c.expect(api.Claimed, api.Claim{Key: "brief", Lease: time.Minute})
		token := c.expect(api.Claimed, api.Claim{Key: "long", Lease: time.Hour}).Token
		c.equal("the records, the open and those in doubt", totals(), "3 2 0")
		c.advance(2 * time.Minute)
		c.equal("those in doubt", c.usage().InDoubt, int64(1))
		c.expect(api.OK, api.Abandon{Key: "long", Token: token})
		c.until("the expired record is swept", func() bool { return totals() == "2 2 2" })

		c.sibling("-next").expect(api.Claimed, api.Mark{Key: key})
		page, err := c.store().Namespaces(c.Context(), api.Namespaces{Cursor: c.namespace, Limit: 1})
		c.must(err)
		c.equal("a page", fmt.Sprint(len(page.Namespaces), page.Namespaces[0].Name, page.Next), fmt.Sprint(1, c.namespace, c.namespace+"-next"))
	})
}

func (c *caller) setPolicy(p api.SetPolicy) api.Namespace {
	c.Helper()
	p.Namespace = c.namespace
	n, err := c.store().Admin().SetPolicy(c.Context(), p)
	c.must(err)
	return n
}

func (c *caller) usage() api.Namespace {
	c.Helper()
	page, err := c.store().Namespaces(c.Context(), api.Namespaces{Namespace: c.namespace})
	c.must(err)
	return page.Namespaces[0]
}
