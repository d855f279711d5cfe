package conformance

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/base/scopes"
)

func testErase(c *caller) {
	c.runFrom(anyOrigin, "a redaction changes nothing but the result and the note", func(c *caller, want api.Record) {
		want.Result, want.Note, want.Redacted = nil, "", want.State == api.StateCommitted
		c.equal("the answer", c.expect(api.OK, api.Redact{Key: key}), want)
		c.equal("the record", c.lookup(key), want)
		c.wantRedacted(key)
	})

	c.run("a redacted key still bars a second run, and its holder may repeat the commit", func(c *caller) {
		commit := api.Commit{Key: key, Token: c.grant(key), Result: result}
		c.expect(api.OK, commit)
		want := c.expect(api.OK, api.Redact{Key: key})
		c.equal("the replay", c.expect(api.Replay, firstClaim(key)), want)
		c.equal("the repeated commit", c.expect(api.OK, commit), want)
		c.expect(api.StepHeld, api.Claim{Key: "k2", Step: step})
		c.expect(api.OK, api.Redact{Key: key})
		c.wantStory(key, "claim pending; commit committed; redact committed")
		c.equal("whether it is still redacted once reopened", c.expect(api.OK, api.Reopen{Key: key, Token: want.Token, Note: "n"}).Redacted, false)
	})

	for _, named := range []string{key, "copy/0", "copy/999"} {
		c.run("a redaction of "+named+" reaches the original and all its copies", func(c *caller) {
			c.expect(api.Claimed, api.Mark{Key: key, Step: step, Result: result})
			copies := []api.Op{c.scoped(api.Mark{Key: "other", Note: names.CopyOf + key + "2", Result: result})}
			for i := range 600 { // more than one entry takes
				copies = append(copies, c.scoped(api.Mark{Key: fmt.Sprint("copy/", i*999/599), Note: names.CopyOf + key, Result: result}))
			}
			_, err := c.store().Batch(c.Context(), copies...)
			c.must(err)
			c.expect(api.OK, api.Redact{Key: named})
			c.expect(api.Claimed, api.Mark{Key: "late", Note: names.CopyOf + key, Result: result})
			for _, r := range c.list(api.List{Limit: 1000}) {
				c.equal("whether "+r.Key+" is redacted", r.Redacted, r.Key != "other")
			}
			for _, key := range []string{key, "copy/0", "copy/999", "late"} {
				c.wantRedacted(key)
			}
		})
	}

	c.run("a redaction of a copy spares a later use of the original's key", func(c *caller) {
		copyOf := func(original, key, request string) {
			c.expect(api.Claimed, api.Mark{Key: key, Fingerprint: request, Note: names.CopyOf + original, Result: result})
		}
		c.expect(api.Claimed, api.Mark{Key: key, Result: result, TTL: time.Minute})
		copyOf(key, "old", "first")
		copyOf("old", "copy of old", "first")
		c.advance(time.Minute)
		c.expect(api.Claimed, api.Mark{Key: key, Result: result})
		copyOf(key, "new", "second")
		c.expect(api.OK, api.Redact{Key: "copy of old"})
		for key, want := range map[string]bool{"old": true, "copy of old": true, key: false, "new": false} {
			c.equal("whether "+key+" is redacted", c.lookup(key).Redacted, want)
		}
	})

	c.run("a prefix reaches the copies of a key that is gone", func(c *caller) {
		c.expect(api.Claimed, api.Mark{Key: "copy", Note: names.CopyOf + "p/gone", Result: result})
		c.redactMany(api.RedactMany{Prefix: "q/"})
		c.equal("the result after another prefix", c.lookup("copy").Result, result)
		c.redactMany(api.RedactMany{Prefix: "p/"})
		c.wantRedacted("copy")
	})

	c.run("a prefix or a scope selects records, and keys that have only a history", func(c *caller) {
		const many = 600 // more than one call takes
		scope := scopes.Prefix("X-Account: 42\nX-Region: eu\n")
		var marks []api.Op
		for i := range many {
			marks = append(marks, c.scoped(api.Mark{Key: fmt.Sprint("p/", i), Result: result}))
		}
		_, err := c.store().Batch(c.Context(), marks...)
		c.must(err)
		for _, key := range []string{"p/gone", scope + "gone", "q/gone"} {
			c.expect(api.OK, api.Seal{Key: key, Note: "secret", TTL: time.Minute})
		}
		token := c.expect(api.Claimed, api.Claim{Key: "unscoped", Fingerprint: "f " + scope, TTL: time.Minute}).Token
		c.expect(api.OK, api.Release{Key: "unscoped", Token: token, Note: "secret"})
		c.expect(api.Claimed, api.Mark{Key: "q/kept", Result: result})
		minted := c.expect(api.Claimed, api.Claim{Step: scope + "pay", Note: "secret", Lease: lease}).Key
		c.advance(time.Minute)

		c.equal("what the prefix selects", c.redactMany(api.RedactMany{Prefix: "p/"}), api.Erased{Records: many})
		c.equal("what the scope selects", c.redactMany(api.RedactMany{Scope: "x-region:eu\nx-account: 42"}), api.Erased{Records: 1, Open: 1})
		for _, key := range []string{"p/0", "p/99", "p/gone", scope + "gone", "unscoped", minted} {
			c.wantRedacted(key)
		}
		c.wantStory("q/gone", "seal sealed secret")
		c.equal("another key's result", c.lookup("q/kept").Result, result)

		_, err = c.store().RedactMany(c.Context(), api.RedactMany{Namespace: c.namespace})
		c.refused(err, api.Invalid, "prefix")
	})

	c.run("a purge deletes what there was when it began, in one namespace", func(c *caller) {
		other := c.sibling("-other")
		kept := committed.stage(other, key)
		for _, from := range anyOrigin {
			from.stage(c, from.name)
		}
		before := c.usage()
		purge := api.Purge{Namespace: c.namespace}
		begun, err := c.store().Admin().Purge(c.Context(), purge)
		c.must(err)
		c.equal("the records after the first call", c.usage().Records, before.Records)
		late := c.expect(api.Claimed, firstClaim("late"))
		c.expect(api.OK, api.Abandon{Key: pending.name, Token: c.lookup(pending.name).Token, Note: "secret"})

		_, err = c.store().Admin().Purge(c.Context(), api.Purge{Namespace: other.namespace, Cursor: begun.Next})
		c.refused(err, api.Invalid, "cursor")
		purge.Cursor = begun.Next
		done, err := c.store().Admin().Purge(c.Context(), purge)
		c.must(err)
		c.equal("the open records that it deleted, and its cursor", fmt.Sprint(done.Open, done.Next), fmt.Sprint(before.Open))
		c.equal("the records", c.list(api.List{}), []api.Record{late})
		c.wantRedacted(pending.name)
		c.wantStory(committed.name, "purge")
		c.equal("another namespace's record", other.lookup(key), kept)

		again := c.expect(api.Claimed, firstClaim(sealed.name))
		_, err = c.store().Admin().Purge(c.Context(), purge)
		c.must(err)
		c.equal("a later grant after a repeat of the call", c.lookup(sealed.name), again)
		c.wantStory(sealed.name, "claim pending; seal sealed; purge; claim pending "+again.Note)
		c.equal("the records that are counted", c.usage().Records, int64(2))
	})

	c.run("a scrub ends on every node", func(c *caller) {
		var scrub api.Scrub
		c.until("no node is busy", func() bool {
			nodes, err := c.store().Scrub(c.Context(), scrub)
			c.must(err)
			scrub.Index = nodes.Index
			return len(nodes.Done) > 0 && len(nodes.Busy)+len(nodes.Silent) == 0
		})
		_, err := c.store().Scrub(c.Context(), api.Scrub{Index: scrub.Index + 1<<40})
		c.refused(err, api.Invalid, "index")
	})
}

func (c *caller) redactMany(r api.RedactMany) (total api.Erased) {
	c.Helper()
	r.Namespace = c.namespace
	for more := true; more; more = r.Cursor != "" {
		erased, err := c.store().RedactMany(c.Context(), r)
		c.must(err)
		total.Records, total.Open, r.Cursor = total.Records+erased.Records, total.Open+erased.Open, erased.Next
	}
	return total
}

func (c *caller) wantRedacted(key string) {
	c.Helper()
	r, events := c.lookup(key), c.history(key)
	if r.Note != "" || len(r.Result) > 0 || slices.ContainsFunc(events, func(e api.Event) bool { return e.Note+e.Digest != "" }) {
		c.Errorf("%s still has a result, a note or a digest: %+v, %+v", key, r, events)
	}
}
