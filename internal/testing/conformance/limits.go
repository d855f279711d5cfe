package conformance

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
)

// An opsWith returns operations that have the given value in one field, and are otherwise valid.
type opsWith[T any] func(T) []api.Op

// varying returns an [opsWith] that sets the named field in each of ops, where it must be empty.
func varying[T comparable](field string, ops ...api.Op) opsWith[T] {
	return func(value T) []api.Op {
		return convert(ops, func(op api.Op) api.Op { return replace(op, field, *new(T), value) })
	}
}

var withNamespace = varying[string]("Namespace", withKey(key)...)

func withKey(s string) []api.Op {
	return []api.Op{
		api.Claim{Key: s}, api.Lookup{Key: s}, api.Seal{Key: s}, api.Mark{Key: s},
		api.Commit{Key: s, Token: wrongToken}, api.Renew{Key: s, Token: wrongToken},
		api.Abandon{Key: s, Token: wrongToken}, api.Release{Key: s, Token: wrongToken},
		api.Release{Key: s, Attempt: attempt}, api.Reopen{Key: s, Token: wrongToken, Note: note},
	}
}

var withStep = varying[string]("Step",
	api.Claim{Key: key}, api.Claim{}, api.Mark{Key: key}, api.Lookup{}, api.Release{Attempt: attempt})

// The limits are written out here, so that a change to api's constants is caught.
var (
	sizeLimits = []struct {
		field string
		limit int
		ops   opsWith[string]
	}{
		{"namespace", 128, withNamespace},
		{"key", 1024, withKey},
		{"step", 1024, withStep},
		{"fingerprint", 256, varying[string]("Fingerprint", api.Claim{Key: key}, api.Mark{Key: key})},
		{"attempt", 256, varying[string]("Attempt", api.Claim{Key: key}, api.Mark{Key: key}, api.Release{Key: key})},
		{"note", 4 << 10, varying[string]("Note",
			api.Claim{Key: key}, api.Mark{Key: key}, api.Seal{Key: key},
			api.Commit{Key: key, Token: wrongToken}, api.Abandon{Key: key, Token: wrongToken},
			api.Release{Key: key, Token: wrongToken}, api.Reopen{Key: key, Token: wrongToken},
		)},
		{"result", 1 << 20, func(s string) []api.Op {
			return []api.Op{api.Commit{Key: key, Token: wrongToken, Result: []byte(s)}, api.Mark{Key: key, Result: []byte(s)}}
		}},
	}

	durationLimits = []struct {
		field     string
		low, high time.Duration
		ops       opsWith[time.Duration]
	}{
		{"lease", time.Millisecond, day, varying[time.Duration]("Lease", api.Claim{Key: key}, api.Renew{Key: key, Token: wrongToken})},
		{"ttl", time.Millisecond, 3650 * day, varying[time.Duration]("TTL",
			api.Claim{Key: key}, api.Claim{Key: key, Takeover: wrongToken}, api.Seal{Key: key}, api.Mark{Key: key},
		)},
		{"wait", 0, time.Minute, varying[time.Duration]("Wait", api.Lookup{Key: key})},
	}
)

func testLimits(c *caller) {
	for _, l := range sizeLimits {
		c.run(l.field+" is accepted at its limit and refused past it", func(c *caller) {
			c.rejects(l.ops(padded(c.namespace, l.limit+1)), api.TooLarge, l.field, strconv.Itoa(l.limit))
			c.accepts(l.ops(padded(c.namespace, l.limit)))
		})
	}

	for _, l := range durationLimits {
		c.run(l.field+" is accepted at its bounds and refused past them", func(c *caller) {
			for _, d := range []time.Duration{-time.Hour, l.low - time.Microsecond, l.high + time.Microsecond} {
				c.rejects(l.ops(d), api.Invalid, l.field)
			}
			c.accepts(l.ops(l.low))
			c.accepts(l.ops(l.high))
		})
	}

	c.run("a record with every field at its limit is kept whole", func(c *caller) {
		c = c.sibling(padded("", 128-len(c.namespace)))
		claim := api.Claim{
			Key: padded("key", 1024), Step: padded("step", 1024), Fingerprint: padded("fingerprint", 256),
			Attempt: padded("attempt", 256), Note: padded("note", 4<<10), Lease: day, TTL: 3650 * day,
		}
		open := c.expect(api.Claimed, claim)
		c.equal("lease_until", open.LeaseUntil, c.applied.Add(day))
		c.equal("the resend's record", c.expect(api.Claimed, claim), open)

		largest := bytes.Repeat(everyByte(), 1<<20/256)
		c.expect(api.OK, api.Commit{Key: claim.Key, Token: open.Token, Result: largest})
		want := api.Record{
			Namespace: c.namespace, Key: claim.Key, State: api.StateCommitted, Fingerprint: claim.Fingerprint,
			Step: claim.Step, Token: open.Token, Attempts: 1, Note: claim.Note, Result: largest, TTL: claim.TTL,
			CreatedAt: open.CreatedAt, UpdatedAt: c.applied, ExpiresAt: c.applied.Add(claim.TTL),
		}
		c.equal("the record", c.lookupStep(claim.Step), want)
		c.equal("the listing", c.list(api.List{Prefix: claim.Key}), []api.Record{withoutResult(want)})
	})

	c.run("a result that is too large leaves the grant to its holder", func(c *caller) {
		token := c.grant(key)
		c.rejects([]api.Op{api.Commit{Key: key, Token: token, Result: make([]byte, 1<<20+1)}}, api.TooLarge, "result")
		c.expect(api.OK, api.Commit{Key: key, Token: token, Result: result})
	})
}

// padded returns s filled up to size bytes. It pads with two-byte characters, to catch a store that
// counts characters instead of bytes.
func padded(s string, size int) string {
	room := size - len(s)
	return s + strings.Repeat("é", room/2) + strings.Repeat("x", room%2)
}

// accepts checks that each of ops is answered, with whatever outcome.
func (c *caller) accepts(ops []api.Op) {
	c.Helper()
	for _, op := range ops {
		if _, err := c.try(op); err != nil {
			c.Errorf("%s: %v", nameOf(op), err)
		}
	}
}

// rejects checks that each of ops is refused with an error, and changes nothing.
func (c *caller) rejects(ops []api.Op, code api.Code, words ...string) {
	c.Helper()
	before := c.list(api.List{})
	for _, op := range ops {
		answer, err := c.try(op)
		if err == nil {
			c.Fatalf("%s: got %s, want the error %s", nameOf(op), answer.Outcome, code)
		}
		c.refused(err, code, words...)
	}
	c.equal("the records afterwards", c.list(api.List{}), before)
}
