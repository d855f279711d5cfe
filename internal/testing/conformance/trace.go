package conformance

import (
	"strings"

	"github.com/onceward/onceward/api"
)

const (
	firstTrace  = "00-5e0c1a7d93b24f68a1c07be2d4f39a86-7c41e9b05a2d83f6-01"
	secondTrace = "00-00000000000000000000000000000001-0000000000000001-fe"
)

// testTrace follows a record's traceparent through its grants.
func testTrace(c *caller) {
	traced := api.Claim{Key: key, Attempt: attempt, Lease: lease, TTL: ttl, Traceparent: firstTrace}
	doubted := func(c *caller, claim api.Claim) api.Token {
		return c.expect(api.OK, api.Abandon{Key: key, Token: c.expect(api.Claimed, claim).Token}).Token
	}

	c.run("a record keeps that of its grant, whatever a resend or a duplicate has", func(c *caller) {
		token := c.traced(firstTrace, api.Claimed, traced).Token
		c.traced(firstTrace, api.Claimed, api.Claim{Key: key, Attempt: attempt, Traceparent: secondTrace})
		c.traced(firstTrace, api.InProgress, api.Claim{Key: key, Traceparent: secondTrace})
		c.traced(firstTrace, api.OK, api.Renew{Key: key, Token: token})
		c.traced(firstTrace, api.OK, api.Commit{Key: key, Token: token})
		c.traced(firstTrace, api.Replay, api.Claim{Key: key, Traceparent: secondTrace})
		c.traced(firstTrace, api.OK, api.Redact{Key: key})
		page, err := c.store().List(c.Context(), api.List{Namespace: c.namespace})
		c.equal("the error of a list", err, nil)
		c.equal("the listed traces", convert(page.Records, func(r api.Record) string { return r.Traceparent }), []string{firstTrace})
	})

	c.run("a mark has one, and a reopen drops it", func(c *caller) {
		token := c.traced(secondTrace, api.Claimed, api.Mark{Key: key, Traceparent: secondTrace}).Token
		c.traced("", api.OK, api.Reopen{Key: key, Token: token, Note: note})
	})

	for name, trace := range map[string]string{"another": secondTrace, "none": ""} {
		c.run("a reconciler with "+name+" leaves that of the run in doubt", func(c *caller) {
			token := c.traced(firstTrace, api.Claimed, api.Claim{Key: key, Takeover: doubted(c, traced), Reconcile: true, Traceparent: trace}).Token
			c.traced(firstTrace, api.OK, api.Commit{Key: key, Token: token})
		})
		c.run("a takeover that may run the effect replaces it with "+name, func(c *caller) {
			c.traced(trace, api.Claimed, api.Claim{Key: key, Takeover: doubted(c, traced), Traceparent: trace})
		})
		c.run("a grant of a released key replaces it with "+name, func(c *caller) {
			c.traced(firstTrace, api.OK, api.Release{Key: key, Token: doubted(c, traced)})
			c.traced(trace, api.Claimed, api.Claim{Key: key, Traceparent: trace})
		})
	}

	c.run("a reconciler gives none to a run that had none", func(c *caller) {
		c.traced("", api.Claimed, api.Claim{Key: key, Takeover: doubted(c, api.Claim{Key: key}), Reconcile: true, Traceparent: secondTrace})
	})

	c.run("the seal of a released key drops it with the token", func(c *caller) {
		c.expect(api.OK, api.Release{Key: key, Token: doubted(c, traced)})
		c.traced("", api.OK, api.Seal{Key: key})
	})

	c.run("only version 00 is valid", func(c *caller) {
		for _, bad := range []string{
			"x", firstTrace[:54], firstTrace + "-00", strings.ToUpper(firstTrace), "01" + firstTrace[2:], strings.ReplaceAll(firstTrace, "-", "_"),
			firstTrace[:53] + "0g", strings.Replace(secondTrace, "1", "0", 1), strings.Replace(secondTrace, "1-fe", "0-fe", 1),
		} {
			for _, op := range []api.Op{api.Claim{Key: key, Traceparent: bad}, api.Mark{Key: key, Traceparent: bad}} {
				_, err := c.try(op)
				c.refused(err, api.Invalid, "traceparent")
			}
		}
	})
}

// traced checks the traceparent in the answer to op, and in a lookup afterwards.
func (c *caller) traced(want string, outcome api.Outcome, op api.Op) api.Record {
	c.Helper()
	r := c.expect(outcome, op)
	c.equal("the traceparent in the answer to a "+nameOf(op), r.Traceparent, want)
	c.equal("the traceparent after a "+nameOf(op), c.lookup(key).Traceparent, want)
	return r
}
