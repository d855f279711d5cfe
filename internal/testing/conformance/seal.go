package conformance

import (
	"time"

	"github.com/onceward/onceward/api"
)

func testSeal(c *caller) {
	c.check([]rule{{
		name: "a free key is sealed for 24h by default, with no token",
		from: anyFree, op: api.Seal{Key: key}, want: api.OK,
		then: []change{created, withoutToken, withTTL(day), settled(api.StateSealed)},
	}, {
		name: "a free key is sealed whatever the token",
		from: anyFree, op: api.Seal{Key: key, Token: wrongToken, TTL: time.Hour, Note: "new"}, want: api.OK,
		then: []change{created, withoutToken, withTTL(time.Hour), settled(api.StateSealed), withNote("new")},
	}, {
		name: "the holder seals an open record",
		from: anyOpen, op: api.Seal{Key: key, Token: itsToken, TTL: time.Hour, Note: "new"}, want: api.OK,
		then: []change{withTTL(time.Hour), settled(api.StateSealed), withNote("new")},
	}, {
		name: "a repeat with a later expiry extends it",
		from: anySealed, op: api.Seal{Key: key, Token: itsToken, TTL: 2 * ttl, Note: "new"}, want: api.OK,
		then: []change{withTTL(2 * ttl), settled(api.StateSealed), withNote("new")},
	}, {
		name: "a repeat with an earlier expiry changes nothing",
		from: anySealed, op: api.Seal{Key: key, TTL: time.Hour, Note: "new"}, want: api.OK,
	}, {
		name: "what ran is replayed",
		from: anyCommitted, op: api.Seal{Key: key}, want: api.Replay,
	}, {
		name: "what ran is replayed to its holder too",
		from: anyCommitted, op: api.Seal{Key: key, Token: itsToken, Note: "new"}, want: api.Replay,
	}, {
		name: "without a token a pending record is in progress",
		from: anyPending, op: api.Seal{Key: key}, want: api.InProgress,
	}, {
		name: "with another token a pending record is in progress",
		from: anyPending, op: api.Seal{Key: key, Token: wrongToken}, want: api.InProgress,
	}, {
		name: "without a token a record stays in doubt",
		from: []origin{inDoubt}, op: api.Seal{Key: key}, want: api.InDoubt,
	}, {
		name: "with another token a record stays in doubt",
		from: []origin{inDoubt}, op: api.Seal{Key: key, Token: wrongToken}, want: api.InDoubt,
	}})
}
