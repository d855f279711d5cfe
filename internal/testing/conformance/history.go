package conformance

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
)

func testHistory(c *caller) {
	c.run("an ordinary claim and commit are told from the record, and go with it", func(c *caller) {
		claimed := c.expect(api.Claimed, api.Claim{Key: key, Step: step, Note: "first", Lease: lease, TTL: time.Hour})
		c.expect(api.OK, api.Renew{Key: key, Token: claimed.Token, Lease: lease})
		done := c.expect(api.OK, api.Commit{Key: key, Token: claimed.Token, Result: result, Note: "second"})
		got := c.history(key)
		c.equal("whether there is an actor", got[0].Actor != "", true)
		event := api.Event{Namespace: c.namespace, Key: key, Step: step, Token: claimed.Token, Actor: got[0].Actor}
		first, second := event, event
		first.Time, first.Op, first.State, first.Note = claimed.CreatedAt, api.EventClaim, api.StatePending, "first"
		second.Time, second.Op, second.State, second.Note = done.UpdatedAt, api.EventCommit, api.StateCommitted, "second"
		second.Digest = fmt.Sprintf("%x", sha256.Sum256(result))
		c.equal("the history", got, []api.Event{first, second})

		c.expect(api.Claimed, api.Mark{Key: "marked", TTL: time.Hour})
		c.wantStory("marked", "mark committed")
		c.equal("the events that are kept", c.events(""), []api.Event{})
		c.advance(time.Hour)
		c.wantStory(key, "")
	})

	c.run("a redaction is told after what it erased, even in one batch", func(c *caller) {
		_, err := c.store().Batch(c.Context(), c.scoped(api.Mark{Key: key, Result: result}), c.scoped(api.Redact{Key: key}))
		c.must(err)
		c.wantStory(key, "mark committed; redact committed")
	})

	c.run("a settlement outlives the retry that follows it, and the record", func(c *caller) {
		first := c.expect(api.Claimed, api.Claim{Key: key, Lease: lease, TTL: time.Hour})
		c.advance(lease)
		held := c.expect(api.Claimed, api.Claim{Key: key, Takeover: first.Token, Reconcile: true, Lease: lease})
		c.expect(api.OK, api.Release{Key: key, Token: held.Token, Note: "checked with the bank"})
		retry := c.expect(api.Claimed, api.Claim{Key: key, Lease: lease, TTL: time.Hour, Note: "retry"})
		c.expect(api.Stale, api.Commit{Key: key, Token: first.Token, Note: "late"})
		c.expect(api.OK, api.Commit{Key: key, Token: retry.Token})
		c.expect(api.OK, api.Reopen{Key: key, Token: retry.Token, Note: "refunded"})
		c.expect(api.OK, api.Seal{Key: key, TTL: time.Hour})
		c.advance(time.Hour)
		c.provokeSweep()

		c.wantStory(key, "claim pending; doubt in_doubt; reconcile pending; release released checked with the bank; "+
			"claim pending retry; fenced pending late; commit committed retry; reopen released refunded; seal sealed refunded")
		got := c.history(key)
		c.equal("the time of the doubt", got[1].Time, first.LeaseUntil)
		c.equal("the fenced token", got[5].Token, first.Token)
		c.equal("the same from the feed", c.events(""), got)

		page, err := c.store().History(c.Context(), api.History{Namespace: c.namespace, Key: key, Limit: 5})
		c.must(err)
		rest, err := c.store().History(c.Context(), api.History{Namespace: c.namespace, Key: key, After: page.Next})
		c.must(err)
		c.equal("the same in pages", append(page.Events, rest.Events...), got)
	})

	c.run("a doubt reaches the feed though nobody touches its key", func(c *caller) {
		c.expect(api.Claimed, api.Claim{Key: key, Lease: time.Millisecond})
		c.untilState(key, api.StateInDoubt)
		c.wantStory(key, "claim pending; doubt in_doubt")
		c.until("it is in the feed", func() bool { return len(c.events("")) > 0 })
		c.equal("the feed", story(c.events("")), "claim pending; doubt in_doubt")
		c.wantStory(key, "claim pending; doubt in_doubt")
	})

	c.run("a holder in a loop adds only so much, and its settlement is still kept", func(c *caller) {
		token := c.grant(key)
		for _, op := range []api.Op{api.Abandon{Key: key, Token: token}, api.Commit{Key: key, Token: wrongToken}} {
			_, err := c.store().Batch(c.Context(), slices.Repeat([]api.Op{c.scoped(op)}, 100)...)
			c.must(err)
		}
		c.expect(api.OK, api.Commit{Key: key, Token: token})
		got := c.history(key)
		c.equal("the number of events, and the last", fmt.Sprint(len(got), " ", got[len(got)-1].Op), "34 commit")
	})

	c.run("a namespace can keep every event, and a trimmed cursor is refused", func(c *caller) {
		c.setPolicy(api.SetPolicy{History: api.HistoryAll, KeepHistory: new(time.Hour)})
		token := c.expect(api.Claimed, api.Claim{Key: key, Lease: lease}).Token
		c.expect(api.OK, api.Renew{Key: key, Token: token, Lease: lease})
		c.expect(api.OK, api.Commit{Key: key, Token: token})
		old := c.events("")
		c.equal("the feed", story(old), "policy history=all keep_history=1h; claim pending; renew pending; commit committed")
		c.equal("the feed after a cursor", c.events(old[1].Cursor), old[2:])

		c.advance(time.Hour)
		c.expect(api.Claimed, api.Mark{Key: "later"})
		c.until("the old events are trimmed", func() bool { return story(c.events("")) == "mark committed" })
		c.equal("the feed after the last that was trimmed", story(c.events(old[3].Cursor)), "mark committed")
		for _, namespace := range []string{c.namespace, ""} {
			_, err := c.store().Events(c.Context(), api.Events{Namespace: namespace, After: old[2].Cursor})
			c.refused(err, api.Trimmed, c.namespace)
		}

		// Other namespaces have older events than those, which a new reader must still get past.
		all := api.Events{Limit: 1}
		for range 3 {
			page, err := c.store().Events(c.Context(), all)
			c.must(err)
			all.After = page.Next
		}
	})

	c.run("a cursor that cannot be this store's is refused", func(c *caller) {
		for _, after := range []string{"null", "1-", "9000000000000000000"} {
			_, err := c.store().Events(c.Context(), api.Events{After: after})
			c.refused(err, api.Invalid, "after")
		}
	})
}

func (c *caller) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *caller) history(key string) []api.Event {
	c.Helper()
	page, err := c.store().History(c.Context(), api.History{Namespace: c.namespace, Key: key})
	c.must(err)
	return page.Events
}

func (c *caller) events(after string) []api.Event {
	c.Helper()
	page, err := c.store().Events(c.Context(), api.Events{Namespace: c.namespace, After: after})
	c.must(err)
	return page.Events
}

func story(events []api.Event) string {
	return strings.Join(convert(events, func(e api.Event) string {
		return strings.Join(strings.Fields(fmt.Sprint(e.Op, " ", e.State, " ", e.Note)), " ")
	}), "; ")
}

func (c *caller) wantStory(key, want string) {
	c.Helper()
	c.equal("the history of "+key, story(c.history(key)), want)
}
