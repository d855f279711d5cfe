package raftfsm

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/machine"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/internal/wire"
)

// Logs hold these bytes, so every later release must read them this way.
func TestVersion1EntriesKeepTheirMeaning(t *testing.T) {
	const logged = "0801" + "10e807" + "1803" + // version, stamp, sweep
		"221d" + "0a1b" + "0801" + "12016e" + "1a016b" + "220173" + "2a0166" + "3807" + "420161" + "48e807" + "50d00f" + "5a00" + // a claim
		"2211" + "0a0f" + "0802" + "12016e" + "1a016b" + "3009" + "6201ff" + "6801" // a commit
	want := machine.Entry{Index: 5, Stamp: 1000, Sweep: 3, Batches: [][]api.Op{
		{api.Claim{
			Namespace: "n", Key: "k", Step: "s", Fingerprint: "f", Takeover: 7, Attempt: "a",
			Lease: time.Millisecond, TTL: 2 * time.Millisecond, Note: api.Empty,
		}},
		{api.Commit{Namespace: "n", Key: "k", Token: 9, Result: []byte{0xff}, FreeStep: true}},
	}}
	data, _ := hex.DecodeString(logged)
	got, err := machine.DecodeEntry(5, data, maxVersion)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	if written := hex.EncodeToString(want.Encode(1)); written != logged {
		t.Errorf("it is now written as %s", written)
	}

	_, err = machine.DecodeEntry(5, append(data, 0x78, 1), maxVersion)
	wantError(t, err, "unknown field")
	data[len(data)-2] = 0x78 // the commit's last field is now number 15
	_, err = machine.DecodeEntry(5, data, maxVersion)
	wantError(t, err, "field 15: unknown")
}

func TestAReleaseIsRolledInOneNodeAtATime(t *testing.T) {
	c := startCluster(t)
	writtenVersion := func() uint32 {
		leader := c.leader()
		leader.do(api.Seal{Key: "k"}, api.OK)
		var log raft.Log
		var entry wire.Entry
		must(t, leader.replica().log.GetLog(leader.status().AppliedIndex, &log))
		must(t, entry.UnmarshalVT(log.Data))
		return entry.Version
	}
	runAs := func(n *testNode, version uint32) {
		n.stop()
		n.opts.maxVersion = version
		n.start()
	}
	runAs(c[0], maxVersion+1)
	runAs(c[1], maxVersion+1)
	must(t, c[0].store().Admin().Ready(t.Context()))
	c[2].stop() // a member that is away may be an old one
	c.leader().awaitProblem("no answer from n3")
	if got := writtenVersion(); got != maxVersion {
		t.Fatalf("version %d was written, which n3 cannot read", got)
	}

	runAs(c[2], maxVersion+1)
	testkit.Eventually(t, "the new version is written", func() bool { return writtenVersion() == maxVersion+1 })

	c[2].stop()
	c[0].do(api.Mark{Key: "new"}, api.Claimed)
	runAs(c[2], maxVersion)
	c[2].awaitFailure("use a newer onceward")
}
