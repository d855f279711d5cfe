package mutant

import (
	"slices"

	"github.com/onceward/onceward/jepsen-lite/internal/check"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// All returns every mutant that a simulated run should catch, or every one that a real run should.
func All(simulated bool) []Mutant {
	return slices.DeleteFunc(slices.Concat(ofReplication, ofSyncs, ofTime, ofStorage, ofRules), func(m Mutant) bool { return m.Simulated && !simulated })
}

func under(kinds ...history.FaultKind) []history.FaultKind { return kinds }

// noTickForALookup removes a second line of defence, which would hide some bugs. Normally a lookup
// goes through the log while a write is held up, even if the node believes that it leads.
var noTickForALookup = edit{"engine/internal/pipeline/read.go", "quiet || at.Clock >= earliest", "quiet || true"}

const appendFile, pipelineFile = "raftfsm/internal/transport/append.go", "raftfsm/internal/transport/pipeline.go"

var ofReplication = []Mutant{
	{
		Name: "deposed-leader", Bug: "a deposed leader answers lookups",
		Faults: under(history.Partition), CaughtBy: check.Linearizable,
		edits: []edit{
			{"raftfsm/node.go", "case peer.Member{}:\n", "case peer.Member{}:\nif r.leaderLog.provenTerm.Load() != 0 { return r.leaderSide, nil }\n"},
			{"engine/internal/pipeline/read.go", "now, err := p.Log.Now()\n", "now, err := p.Log.Now()\nif err != nil { return p.Machine.Read(calls) }\n"},
		},
	},
	{
		Name: "no-probes", Bug: "a leader that has been held up trusts that it still leads",
		Faults: under(history.DiskStall), Variant: "leader", CaughtBy: check.Linearizable,
		edits: []edit{
			noTickForALookup,
			{"engine/internal/pipeline/read.go", "!deadlinePassed(results, now)", "now > 0"}, // So does a lookup of an expired record.
			{"raftfsm/confirm.go", "voters, began :=", "if term != 0 { return nil }\nvoters, began :="},
		},
	},
	{
		Name: "eager-leader", Bug: "a new leader reads before it has caught up",
		Faults: under(history.Kill), Variant: "all", CaughtBy: check.Linearizable,
		edits: []edit{
			noTickForALookup,
			{"api/server/server.go", "return c.checkSeen()", "return nil"}, // This check would also delay a call until the term has begun.
			{"raftfsm/confirm.go", "term := l.provenTerm.Load()", "term := l.raft.CurrentTerm()"},
			{"engine/internal/pipeline/read.go", "now, err := p.Log.Now()\n", "now, err := p.Log.Now()\nif err != nil && p.Log.Confirm() == nil { return p.Machine.Read(calls) }\n"},
		},
	},
	{
		Name: "no-quorum", Bug: "a leader answers without waiting for a quorum that is slow",
		Faults: under(history.Partition), CaughtBy: check.ReadBack,
		edits: []edit{{pipelineFile, "t.NetworkTransport.AppendEntriesPipeline(id, to)", "raft.AppendPipeline(nil), context.Canceled"}, {
			appendFile, "err := retryStaleConns(func() error { return t.NetworkTransport.AppendEntries(id, to, req, resp) })",
			`var err error
			reply, done := new(raft.AppendEntriesResponse), make(chan error, 1)
			go func() { done <- t.NetworkTransport.AppendEntries(id, to, req, reply) }()
			select {
			case err = <-done:
				*resp = *reply
			case <-time.After(100 * time.Millisecond):
				err = errors.New("it is slow")
			}
			if err != nil && len(req.Entries) > 0 {
				*resp, err = raft.AppendEntriesResponse{Term: req.Term, Success: true}, nil
			}`,
		}},
	},
	{
		Name: "not-applied", Bug: "an unknown outcome is reported as not applied",
		Faults: under(history.Partition), Variant: "one-way, to the leader", CaughtBy: check.Linearizable,
		edits: []edit{{"raftfsm/leader.go", `fault.Unknown("%s: %w", r.self.Name, err)`, "r.notLeader()"}},
	},
	{
		Name: "crossed-replies", Bug: "a stream mixes up replies that overtake each other",
		Faults: under(history.Delay), CaughtBy: check.Linearizable,
		edits: []edit{{"internal/proto/stream/conn.go", "c.heard = time.Now()\n", `c.heard = time.Now()
			for other, replies := range c.pending {
				if asked := c.pending[id]; other < id && asked != nil && len(replies) == 0 {
					c.pending[other], c.pending[id] = asked, replies
				}
			}
			`}},
	},
	{
		Name: "stalled-leader", Bug: "a leader whose disk has stalled keeps its place",
		Faults: under(history.DiskStall), CaughtBy: check.Progress,
		edits: []edit{{"raftfsm/stall.go", "stallTimeouts = 3", "stallTimeouts = 3000"}},
	},
	{
		Name: "stalled-apply", Bug: "a leader watches only its log for a stall",
		Faults: under(history.DiskStall), Variant: "leader's reads", Simulated: true, CaughtBy: check.Progress,
		edits: []edit{{"raftfsm/stall.go", "r.machine.Stalled(), ", ""}},
	},
}

// noOldCopies removes another second line of defence. A node that has lost what it synced looks like
// an old copy to its peers, and normally stops before it can do harm.
var noOldCopies = edit{"raftfsm/internal/members/oldcopy.go", "if next < len(runs) && (", "if false && ("}

// boltWithoutSyncs spares the first run, or the node would refuse a file that lacked its own id.
var boltWithoutSyncs = edit{"raftfsm/internal/logstore/bolt.go", "MsgpackUseNewTimeFormat: true,", "MsgpackUseNewTimeFormat: true, NoSync: !create,"}

var ofSyncs = []Mutant{
	{
		Name: "unsynced-log", Bug: "the log is not synced",
		Faults: under(history.PowerLoss), Variant: "all", LogStore: "pebble", Simulated: true, CaughtBy: check.ReadBack,
		edits: []edit{noOldCopies, {"raftfsm/internal/logstore/pebble.go", "batch.Commit(pebble.Sync)", "batch.Commit(pebble.NoSync)"}},
	},
	{
		Name: "unsynced-vote", Bug: "the term and the vote are not synced",
		Faults: under(history.PowerLoss), Variant: "all", LogStore: "pebble", Simulated: true, CaughtBy: check.Replicas,
		edits: []edit{noOldCopies, boltWithoutSyncs},
	},
	{
		Name: "hasty-leader", Bug: "a leader counts its own copy of an entry before that is synced",
		Faults: under(history.PowerLoss), Variant: "all, behind a slow leader", Simulated: true, CaughtBy: check.ReadBack,
		edits: []edit{noOldCopies, {appendFile, "t.cfg.Log.AwaitDurable(matched)", ""}},
	},
	{
		Name: "hasty-pipeline", Bug: "a pipelined entry commits before the leader has synced its own copy",
		Faults: under(history.PowerLoss), Variant: "all, behind a slow leader", Simulated: true, CaughtBy: check.ReadBack,
		edits: []edit{noOldCopies, {pipelineFile, "p.t.accepted(p.id, a.req)", ""}},
	},
}

const (
	keeperFile = "engine/internal/timekeeper/timekeeper.go"

	allStepped, allSteppedAcrossRestarts = "all stepped", "all stepped, across restarts"
)

var ofTime = []Mutant{
	{
		Name: "replica-clock", Bug: "a replica applies entries by its own clock",
		Faults: under(history.Clock), CaughtBy: check.Replicas,
		edits: []edit{
			{"engine/internal/state/entry.go", `"fmt"`, `"fmt"; "time"`},
			{"engine/internal/state/entry.go", "clock.Time(encoded.Stamp)", "clock.Of(time.Now())"},
		},
	},
	{
		Name: "wall-clock", Bug: "the store's time follows the wall clock",
		Faults: under(history.Clock), Variant: allStepped, CaughtBy: check.Time,
		edits: []edit{{keeperFile, "if !r.Measured {", "if r.Now = r.Wall; r.Measured { return r }\nif !r.Measured {"}},
	},
	{
		Name: "waiting-clock", Bug: "the store's time stands still while the wall clock is behind it",
		Faults: under(history.Clock), Variant: allStepped, CaughtBy: check.Time,
		edits: []edit{{
			keeperFile, "r.Now = k.at(time.Now())\n",
			"r.Now = min(k.at(time.Now()), r.Wall)\nif r.Now == r.Wall { return r }\n",
		}},
	},
	{
		Name: "restart-clock", Bug: "a restart is taken for a reboot, so the wall clock is believed",
		Faults: under(history.Clock), Variant: allSteppedAcrossRestarts, CaughtBy: check.Time,
		edits: []edit{{keeperFile, "id == k.saved.BootID", "false"}},
	},
	{
		Name: "leader-clock", Bug: "a new leader believes its own wall clock",
		Faults: under(history.Clock), Variant: allSteppedAcrossRestarts, CaughtBy: check.Time,
		edits: []edit{{"raftfsm/term.go", "l.node.clock.Set(then, began)", "_ = then\nl.node.clock.Set(l.node.clock.Read().Wall, time.Now())"}},
	},
	{
		Name: "clock-veto", Bug: "a leader whose wall clock is wrong stops the store",
		Faults: under(history.Clock), Variant: "leader ahead", CaughtBy: check.Progress,
		edits: []edit{{
			"raftfsm/time.go", "return l.node.clock.Advance(",
			"if l.node.clock.Read().Gap().Abs() > maxClockSkew { return 0, l.notLeader() }\nreturn l.node.clock.Advance(",
		}},
	},
}

var ofStorage = []Mutant{
	{
		Name: "blind-batch", Bug: "a claim is blind to a grant in its own batch", CaughtBy: check.Linearizable,
		edits: []edit{
			{
				"engine/internal/state/apply.go", "decision := rules.Decide(ops[0], facts)",
				`decision := rules.Decide(ops[0], facts)
				if v, name := &b.active.records, facts.Record.Name; decision.Outcome == api.InProgress && v.get(name, b.Index) != nil && v.get(name, b.Index-1) == nil {
					facts.Record = rules.Absent(facts.Record.Name)
					decision = rules.Decide(ops[0], facts)
				}`,
			},
		},
	},
	{
		Name: "sweep-reclaimed", Bug: "the sweep deletes a key that has been claimed anew", CaughtBy: check.Linearizable,
		edits: []edit{
			{"engine/internal/state/write.go", "{ return u.wasExpiry }", "{ if u.to.State != api.StateAbsent { return 0 }; return u.wasExpiry }"},
			{"engine/internal/state/sweep.go", "!named.Settled() || named.Deadline != p.expiry", "named.Deadline < 0"},
		},
	},
	{
		Name: "forgetful-filter", Bug: "the filter of names is built without those on disk",
		Faults: under(history.Kill), CaughtBy: check.ReadBack,
		edits: []edit{{"engine/internal/state/filter.go", "f.addHashes(hashes)", ""}},
	},
	{
		Name: "restore-merges", Bug: "a restore merges the snapshot into the old state",
		Faults: under(history.Snapshot), CaughtBy: check.Replicas,
		edits: []edit{
			{
				"engine/internal/state/checkpoint.go", "if err := m.closeDB(); err != nil {",
				`old := map[string]string{}
				iter, _ := m.db.NewIter(&pebble.IterOptions{LowerBound: recordSpace.start(), UpperBound: expirySpace.end()})
				for iter.First(); iter.Valid(); iter.Next() {
					old[string(iter.Key())] = string(iter.Value())
				}
				iter.Close()
				if err := m.closeDB(); err != nil {`,
			},
			{
				"engine/internal/state/checkpoint.go", "return m.openDB(m.generations.current(), 0)",
				`if err := m.openDB(m.generations.current(), 0); err != nil {
					return err
				}
				for key, value := range old {
					if _, found, err := m.db.Get([]byte(key)); err == nil {
						found.Close()
					} else {
						m.db.Set([]byte(key), []byte(value), pebble.NoSync)
					}
				}
				return nil`,
			},
		},
	},
	{
		Name: "half-install", Bug: "a node that crashed in a snapshot install goes on from its old state",
		Faults: under(history.Snapshot), Variant: "receiver and sender killed", CaughtBy: check.Replicas,
		edits: []edit{{"raftfsm/storage.go", "s.machine.Position().Index < newest.Manifest.AppliedIndex", "false"}},
	},
}

const rulesFile = "engine/internal/rules/rules.go"

var ofRules = []Mutant{
	{
		Name: "any-token", Bug: "commit ignores the token", CaughtBy: check.Linearizable,
		edits: []edit{{rulesFile, "case r.heldBy(op.Token):\n\t\tr.Result,", "case r.Open():\n\t\tr.Result,"}},
	},
	{
		Name: "no-step-guard", Bug: "a held step is not checked", CaughtBy: check.Ledger,
		edits: []edit{{rulesFile, "r.claimable() && f.Step.HoldsStep()", "false"}},
	},
	{
		Name: "blind-rerun", Bug: "a key in doubt is granted without a takeover", CaughtBy: check.Ledger,
		edits: []edit{{rulesFile, "case r.Token != op.Takeover:", "case op.Takeover != 0 && r.Token != op.Takeover:"}},
	},
	{
		Name: "same-token", Bug: "a takeover keeps the old holder's token", CaughtBy: check.Tokens,
		edits: []edit{{rulesFile, "max(f.LastToken+1, api.Token(f.Now))", "cmp.Or(op.Takeover, max(f.LastToken+1, api.Token(f.Now)))"}},
	},
	{
		Name: "late-claim", Bug: "a claim is granted after its withdrawal", CaughtBy: check.Linearizable,
		edits: []edit{{rulesFile, "(op.Takeover != 0 || r.Attempt == op.Attempt)", "op.Takeover != 0"}},
	},
	{
		Name: "any-reopen", Bug: "reopen ignores the token", CaughtBy: check.Ledger,
		edits: []edit{{rulesFile, "!r.Settled() || r.Token != op.Token", "!r.Settled()"}},
	},
	{
		Name: "young-doubt", Bug: "a takeover forgets since when the key has been in doubt", CaughtBy: check.Linearizable,
		edits: []edit{{rulesFile, "granted.InDoubtSince, granted.QuietSince = r.Doubt()", "_, granted.QuietSince = r.Doubt()"}},
	},
	{
		Name: "redact-frees", Bug: "a redaction lets its key run again", CaughtBy: check.Ledger,
		edits: []edit{{rulesFile, `r.Result, r.Redacted = "", "", nil, committed`, `r.Result, r.State = "", "", nil, api.StateReleased`}},
	},
	{
		Name: "untold-claim", Bug: "the history lacks the claim that a takeover or a reopen has ended", CaughtBy: check.Events,
		edits: []edit{{"engine/internal/rules/history.go", "events := before.Untold()", "var events []Event"}},
	},
	{
		Name: "skipping-feed", Bug: "a reader of events skips what did not fit in a page", CaughtBy: check.Events, Faults: under(history.Kill),
		edits: []edit{{"engine/internal/state/history.go", "if len(page.Events) < query.Limit {", "if query.Limit < api.MaxListLimit || len(page.Events) < query.Limit {"}},
	},
	{
		Name: "early-expiry", Bug: "a settled record expires a millisecond early", CaughtBy: check.Linearizable,
		edits: []edit{{"engine/internal/rules/record.go", "if now < r.Deadline {", "if now < r.Deadline && (r.Open() || now < r.Deadline-1000) {"}},
	},
}
