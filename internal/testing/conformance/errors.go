package conformance

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/api"
)

func testInvalid(c *caller) {
	for field, ops := range map[string]opsWith[string]{"namespace": withNamespace, "key": withKey, "step": withStep} {
		c.run("a "+field+" with a control character or broken UTF-8 is refused", func(c *caller) {
			for _, name := range []string{"a\x00b", "a\n", "\ta", "a\x7f", "a\u0085", "a\xc3", "\xed\xa0\x80", api.Empty} {
				c.rejects(ops(name), api.Invalid, field)
			}
		})
	}

	c.run("a missing key is refused", func(c *caller) { c.rejects(withKey(""), api.Invalid, "key") })

	const tooBig = 1 << 53
	for _, bad := range []struct {
		name  string
		op    api.Op
		words []string
	}{
		{"a takeover by step", api.Claim{Step: step, Takeover: itsToken}, []string{"key"}},
		{"a reconcile without a takeover", api.Claim{Key: "k2", Reconcile: true}, []string{"takeover", "reconcile"}},
		{"a mark by step", api.Mark{Step: step}, []string{"key"}},
		{"a commit without a token", api.Commit{Key: key}, []string{"token"}},
		{"a renewal without a token", api.Renew{Key: key}, []string{"token"}},
		{"an abandon without a token", api.Abandon{Key: key}, []string{"token"}},
		{"a release with neither token nor attempt", api.Release{Key: key}, []string{"token"}},
		{"a release with both token and attempt", api.Release{Key: key, Token: itsToken, Attempt: attempt}, []string{"token", "attempt"}},
		{"a release with both key and step", api.Release{Key: key, Step: step, Attempt: attempt}, []string{"key", "step"}},
		{"a release by step and token", api.Release{Step: step, Token: itsToken}, []string{"step"}},
		{"a lookup with both key and step", api.Lookup{Key: key, Step: step}, []string{"key", "step"}},
		{"a token of 2^53", api.Commit{Key: key, Token: tooBig}, []string{"token"}},
		{"a takeover of 2^53", api.Claim{Key: key, Takeover: tooBig}, []string{"takeover"}},
		{"an empty attempt", api.Claim{Key: "k2", Attempt: api.Empty}, []string{"attempt"}},
		{"a binary fingerprint", api.Claim{Key: "k2", Fingerprint: "a\xfe"}, []string{"fingerprint"}},
		{"a binary note", api.Abandon{Key: key, Token: itsToken, Note: "a\xfe"}, []string{"note"}},
	} {
		c.run(bad.name+" is refused", func(c *caller) {
			c.rejects([]api.Op{withToken(bad.op, c.grant(key))}, api.Invalid, bad.words...)
		})
	}
}

func testCancel(c *caller) {
	c.run("a call whose context has ended fails, and does nothing", func(c *caller) {
		ctx, cancel := context.WithCancel(c.Context())
		cancel()
		for _, op := range withKey(key) {
			_, err := c.store().Do(ctx, c.scoped(op))
			c.refused(err, api.Unavailable)
			c.causedBy(err, context.Canceled)
		}
		_, err := c.store().Batch(ctx, c.scoped(api.Mark{Key: "a"}), c.scoped(api.Mark{Key: "b"}))
		c.refused(err, api.Unavailable)
		_, err = c.store().List(ctx, api.List{Namespace: c.namespace})
		c.refused(err, api.Unavailable)
		c.equal("the keys", c.keys(api.List{}), []string{})
	})

	c.run("a waiting lookup ends with its context", func(c *caller) {
		c.grant(key)
		ctx, cancel := context.WithTimeout(c.Context(), 50*time.Millisecond)
		defer cancel()
		began := time.Now()
		_, err := c.store().Lookup(ctx, api.Lookup{Namespace: c.namespace, Key: key, Wait: api.MaxWait})
		c.causedBy(c.failure(err, api.Unavailable), context.DeadlineExceeded)
		if took := time.Since(began); took > waitLimit {
			c.Errorf("the lookup took %v", took)
		}
	})

	// The first timeout is too short to send a claim, and the last is long enough to get its
	// answer. Some of those in between should end while the claim is on its way.
	c.run("a claim that is cut short says what it did, and leaves its key free", func(c *caller) {
		timeout := time.Microsecond
		for _, key := range numbered(30) {
			ctx, cancel := context.WithTimeout(c.Context(), timeout)
			answer, err := c.store().Claim(ctx, api.Claim{Namespace: c.namespace, Key: key, Lease: lease})
			cancel()
			timeout += timeout / 2

			if err == nil {
				c.equal("the outcome", answer.Outcome, api.Claimed)
				continue
			}
			applied := c.failure(err, api.Unavailable).Applied
			if applied == api.AppliedNo {
				c.equal("the record", c.lookup(key), c.absent(key))
			} else {
				c.equal("applied", applied, api.AppliedUnknown)
				c.untilState(key, api.StateReleased)
			}
			c.expect(api.Claimed, api.Claim{Key: key})
		}
	})
}

func (c *caller) causedBy(err, cause error) {
	c.Helper()
	if !errors.Is(err, cause) {
		c.Errorf("got the error %v, want it to wrap %v", err, cause)
	}
}
