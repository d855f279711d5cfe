package conformance

import (
	"bytes"
	"crypto/rand"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
)

// The target is the store that a namespace leaves. The one that it goes to is always embedded.
func testMove(c *caller) {
	c.run("a closed namespace finishes what is open, starts nothing, and can be opened again", func(c *caller) {
		held, other, done := pending.stage(c, "held"), pending.stage(c, "other"), committed.stage(c, "done")
		doubted := pending.stage(c, "doubted")
		c.must(c.writeMarker("marker"))
		c.equal("the owner", c.move(api.Move{Action: api.MoveClose}).Owner, c.store().Admin().Identity().Cluster)
		c.move(api.Move{Action: api.MoveClose})
		c.target.Restart()
		c.equal("the stage", c.usage().Stage, api.StageClosed)

		c.expect(api.Claimed, firstClaim("held"))
		c.expect(api.OK, api.Renew{Key: "held", Token: held.Token})
		c.expect(api.OK, api.Commit{Key: "held", Token: held.Token})
		c.expect(api.Replay, firstClaim("held"))
		c.expect(api.OK, api.Release{Key: "other", Token: other.Token})
		c.expect(api.OK, api.Abandon{Key: "doubted", Token: doubted.Token})
		c.expect(api.OK, api.Redact{Key: "done"})
		c.must(c.writeMarker("marker"))
		c.refused(c.writeMarker("new"), api.OverLimit, "closed")
		for _, op := range []api.Op{
			api.Claim{Key: "new"}, api.Claim{Step: "new"}, api.Claim{Key: "other"}, api.Mark{Key: "new"}, api.Seal{Key: "new"},
			api.Release{Key: "new", Attempt: "a"}, api.Reopen{Key: "done", Token: done.Token, Note: "n"},
			api.Claim{Key: "doubted", Takeover: doubted.Token}, api.Claim{Key: "doubted", Takeover: doubted.Token, Reconcile: true},
		} {
			_, err := c.try(op)
			c.refused(err, api.OverLimit, "closed", c.namespace)
		}
		c.equal("the refused key", c.lookup("new"), c.absent("new"))
		_, err := c.store().Admin().Purge(c.Context(), api.Purge{Namespace: c.namespace})
		c.refused(err, api.Invalid, "being moved")
		c.sibling("-other").expect(api.Claimed, api.Mark{Key: "new"})

		c.move(api.Move{Action: api.MoveOpen})
		c.move(api.Move{Action: api.MoveOpen})
		c.expect(api.Claimed, api.Mark{Key: "new"})
	})

	c.run("it is handed over once, for an exact copy, and then answers nothing", func(c *caller) {
		held := c.expect(api.Claimed, api.Claim{Key: "held", Lease: time.Hour})
		c.move(api.Move{Action: api.MoveClose})
		_, early := c.copyNamespace()
		c.expect(api.OK, api.Commit{Key: "held", Token: held.Token, Result: everyByte()})
		c.refuseMove(api.Move{Action: api.MoveHandOver, Ticket: early}, "changed since the backup")

		next, ticket := c.copyNamespace()
		_, second := c.copyNamespace()
		c.refuseMove(api.Move{Action: api.MoveHandOver, Ticket: ticket[1:]}, "mistyped")
		receipt := c.move(api.Move{Action: api.MoveHandOver, Ticket: ticket}).Receipt
		c.target.Restart()
		c.equal("the receipt of a repeat", c.move(api.Move{Action: api.MoveHandOver, Ticket: ticket}).Receipt, receipt)
		owner := next.Admin().Identity().Cluster
		for _, m := range []api.Move{
			{Action: api.MoveHandOver, Ticket: second}, {Action: api.MoveOpen}, {Action: api.MoveOpen, Receipt: receipt},
			{Action: api.MoveClose}, {Action: api.MoveOpen, TakeFrom: "another"},
		} {
			c.refuseMove(m, owner)
		}

		for _, op := range []api.Op{
			api.Claim{Key: "new"}, api.Claim{Key: "held"}, api.Mark{Key: "new"}, api.Commit{Key: "held", Token: held.Token}, api.Redact{Key: "held"},
			api.Lookup{Key: "new"}, api.Lookup{Step: "new"}, api.Lookup{Key: "held", Wait: time.Minute},
		} {
			_, err := c.try(op)
			c.refused(err, api.Forbidden, "elsewhere", owner)
		}
		_, err := c.store().List(c.Context(), api.List{Namespace: c.namespace})
		c.refused(err, api.Forbidden, owner)
		_, err = c.store().RedactMany(c.Context(), api.RedactMany{Namespace: c.namespace, Prefix: "new"})
		c.refused(err, api.Forbidden, owner)
		c.equal("the feed", story(c.events("")), "move stage=closed; move stage=elsewhere owner="+owner)

		_, err = next.Admin().Move(c.Context(), api.Move{Namespace: c.namespace, Action: api.MoveOpen, Receipt: receipt})
		c.must(err)
		replayed, err := next.Claim(c.Context(), api.Claim{Namespace: c.namespace, Key: "held"})
		c.must(err)
		c.equal("the result in the new store", replayed.Record.Result, everyByte())
	})

	c.run("it can be disowned once it is closed, and then stays refused", func(c *caller) {
		disown := api.Move{Action: api.MoveDisown, Owner: "another"}
		c.refuseMove(disown, "not closed")
		c.move(api.Move{Action: api.MoveClose})
		_, ticket := c.copyNamespace()
		c.refuseMove(api.Move{Action: api.MoveDisown, Owner: c.store().Admin().Identity().Cluster}, "itself")
		c.move(disown)
		c.target.Restart()
		c.equal("a repeat", c.move(disown), api.Moved{Namespace: c.namespace, Stage: api.StageElsewhere, Owner: "another"})
		c.refuseMove(api.Move{Action: api.MoveOpen}, "another")
		c.refuseMove(api.Move{Action: api.MoveHandOver, Ticket: ticket}, "another")
		_, err := c.try(api.Lookup{Key: "k"})
		c.refused(err, api.Forbidden, "elsewhere", "another")
	})

	c.run("a step needs its own fields, and its own stage", func(c *caller) {
		c.refuseMove(api.Move{}, "action")
		c.refuseMove(api.Move{Action: api.MoveHandOver}, "ticket")
		c.refuseMove(api.Move{Action: api.MoveClose, Receipt: "r"}, "receipt")
		c.refuseMove(api.Move{Action: api.MoveOpen, Receipt: "r", TakeFrom: "s"}, "at most one")
		c.refuseMove(api.Move{Action: api.MoveTicket}, "restored")
		c.refuseMove(api.Move{Action: api.MoveHandOver, Ticket: "t"}, "not closed")
		c.refuseMove(api.Move{Action: api.MoveOpen, Receipt: "r"}, "did not arrive")
		c.refuseMove(api.Move{Action: api.MoveDisown}, "owner")
	})
}

func (c *caller) move(m api.Move) api.Moved {
	c.Helper()
	m.Namespace = c.namespace
	moved, err := c.store().Admin().Move(c.Context(), m)
	c.must(err)
	return moved
}

func (c *caller) refuseMove(m api.Move, words string) {
	c.Helper()
	m.Namespace = c.namespace
	_, err := c.store().Admin().Move(c.Context(), m)
	c.refused(err, api.Invalid, words)
}

// writeMarker claims a key and withdraws the claim in one batch, as the MCP guard does for its outbox.
func (c *caller) writeMarker(key string) error {
	attempt := rand.Text()
	results, err := c.store().Batch(c.Context(),
		api.Claim{Namespace: c.namespace, Key: key, Attempt: attempt}, api.Release{Namespace: c.namespace, Key: key, Attempt: attempt})
	if err == nil && results[0].Err != nil {
		return results[0].Err
	}
	return err
}

// copyNamespace restores the namespace into a new store, and returns that with its ticket.
func (c *caller) copyNamespace() (_ *api.Store, ticket string) {
	c.Helper()
	var backup bytes.Buffer
	_, err := c.store().Admin().Backup(c.Context(), &backup)
	c.must(err)
	dir := c.TempDir()
	_, err = engine.RestoreWith(c.Context(), dir, &backup, engine.RestoreOptions{Namespaces: []string{c.namespace}})
	c.must(err)
	store, err := engine.Open(dir, engine.Options{})
	c.must(err)
	c.Cleanup(func() { c.must(store.Close()) })
	moved, err := store.Admin().Move(c.Context(), api.Move{Namespace: c.namespace, Action: api.MoveTicket})
	c.must(err)
	return store, moved.Ticket
}
