package raftfsm

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/driver"
)

// Logs hold these bytes, so every later release must read them this way.
func TestVersion1EntriesKeepTheirMeaning(t *testing.T) {
	const logged = "0801" + "10e807" + "1803" + // version, stamp, sweep
		"221d" + "0a1b" + "0801" + "12016e" + "1a016b" + "220173" + "2a0166" + "3807" + "420161" + "48e807" + "50d00f" + "5a00" + // a claim
		"2211" + "0a0f" + "0802" + "12016e" + "1a016b" + "3009" + "6201ff" + "6801" // a commit
	want := driver.Entry{Index: 5, Version: driver.Version1, Stamp: 1000, Sweep: 3, Batches: [][]api.Op{
		{api.Claim{
			Namespace: "n", Key: "k", Step: "s", Fingerprint: "f", Takeover: 7, Attempt: "a",
			Lease: time.Millisecond, TTL: 2 * time.Millisecond, Note: api.Empty,
		}},
		{api.Commit{Namespace: "n", Key: "k", Token: 9, Result: []byte{0xff}, FreeStep: true}},
	}}
	data, _ := hex.DecodeString(logged)
	got, err := driver.DecodeEntry(5, data, driver.LatestVersion)
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(got)); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	if written := hex.EncodeToString(want.Encode()); written != logged {
		t.Errorf("it is now written as %s", written)
	}

	_, err = driver.DecodeEntry(5, append(data, 0x78, 1), driver.LatestVersion)
	wantError(t, err, "unknown field")
	data[len(data)-2] = 0x78 // the commit's last field is now one that only a claim has
	_, err = driver.DecodeEntry(5, data, driver.LatestVersion)
	wantError(t, err, "reconcile: unknown")
}

func (n *testNode) restartAs(version driver.Version) {
	n.stop()
	n.opts.Env.MaxVersion = uint32(version)
	n.start()
}

// doubtOutlivesTakeover reports whether the rules in force are those of version 2.
func (n *testNode) doubtOutlivesTakeover(key string) bool {
	token := n.do(api.Claim{Key: key}, api.Claimed).Record.Token
	n.do(api.Abandon{Key: key, Token: token}, api.OK)
	return !n.do(api.Claim{Key: key, Takeover: token}, api.Claimed).Record.InDoubtSince.IsZero()
}

// keepsTrace reports whether the record of a traced mark has its traceparent.
func (n *testNode) keepsTrace(key string) bool {
	const trace = "00-5e0c1a7d93b24f68a1c07be2d4f39a86-7c41e9b05a2d83f6-01"
	return n.do(api.Mark{Key: key, Traceparent: trace}, api.Claimed).Record.Traceparent == trace
}

func TestAReleaseIsRolledInOneNodeAtATime(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, func(o *Options) { o.Env.MaxVersion = uint32(driver.Version1) })
		sealed := api.Reopen{Key: "sealed", Note: "a mistake"}
		c[0].do(api.Seal{Key: sealed.Key}, api.OK)

		c[0].restartAs(driver.Version2)
		c[1].restartAs(driver.Version2)
		must(t, c[0].store().Admin().Ready(t.Context()))
		c[2].stop() // a member that is away may be an old one
		c.leader().awaitProblem("no answer from n3")
		c[0].wantUnavailable(sealed)
		if c[0].doubtOutlivesTakeover("before") || c[0].keepsTrace("traced on n1") || c[1].keepsTrace("traced on n2") || c.leader().status().Version != 1 {
			t.Fatal("the new rules are in force, and n3 may lack them")
		}

		c[2].restartAs(driver.Version2)
		c[0].do(sealed, api.OK)
		if !c[0].doubtOutlivesTakeover("after") || !c.follower().keepsTrace("traced after") {
			t.Error("the old rules are still in force")
		}
		c.wantSameState()

		// A new leader never hears from the old one, and keeps the version all the same.
		old := c.leader()
		old.crash()
		if rest := c.without(old); !rest[0].doubtOutlivesTakeover("after a failover") || rest.leader().status().Version != 2 {
			t.Error("the version went back in a failover")
		}

		old.wipe()
		old.restartAs(driver.Version1)
		old.awaitProblem("upgrade the older one")
	})
}
