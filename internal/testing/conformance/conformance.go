// Package conformance tests a store against docs/contract.md. It uses only [api.Store], so the same
// suite holds the embedded engine, a server and a cluster to the same behaviour.
//
// Most cases are rows in a table: a [rule] says what one operation does to a record, and is tried
// from each [origin], which is one way to bring a key into a state. To add a case, start with
// rule.go and origin.go.
//
// Subtests run one after another, each in a namespace of its own. The store's clock keeps running
// during a test. So to be reliable, a deadline is either minutes away and reached with
// [Target.Advance], or a millisecond away and waited for.
package conformance

import (
	"testing"
	"time"

	"github.com/onceward/onceward/api"
)

// Target is a store under test.
type Target struct {
	Store   func() *api.Store   // returns the current store, which Restart may replace
	Advance func(time.Duration) // moves the store's clock forward
	Restart func()              // stops everything and starts it again on the same data

	// Flat runs every case in the caller's test, as testing/synctest requires. A case that fails
	// may then end the whole suite.
	Flat bool
}

// Run runs the whole suite. It restarts the target four times, and moves its clock
// forward by about ten years.
func Run(t *testing.T, target Target) {
	c := newCaller(t, target)
	c.run("move", testMove) // It comes first, while a backup is small.
	c.run("claim", testClaim)
	c.run("takeover", testTakeover)
	c.run("commit", testCommit)
	c.run("renew", testRenew)
	c.run("abandon", testAbandon)
	c.run("release", testRelease)
	c.run("withdraw", testWithdraw)
	c.run("seal", testSeal)
	c.run("mark", testMark)
	c.run("reopen", testReopen)
	c.run("doubt", testDoubt)
	c.run("trace", testTrace)
	c.run("steps", testSteps)
	c.run("minted keys", testMintedKeys)
	c.run("lookup", testLookup)
	c.run("wait", testWait)
	c.run("list", testList)
	c.run("batch", testBatch)
	c.run("bytes", testBytes)
	c.run("limits", testLimits)
	c.run("invalid", testInvalid)
	c.run("cancel", testCancel)
	c.run("races", testRaces)
	c.run("history", testHistory)
	c.run("erase", testErase)
	c.run("policy", testPolicy)
	c.run("expiry", testExpiry)
	c.run("restart", testRestart)
}
