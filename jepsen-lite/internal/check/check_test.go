package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// sound returns a history with no violation. One key is marked at 10 s and another at 20 s, each
// with a TTL of a minute, and each has its effect run. From 30 s on, both are read back.
func sound() *history.History {
	h := &history.History{Setup: history.Setup{Nodes: 2}, Began: time.Unix(1e9, 0), Healed: 30 * time.Second}
	for i := range 2 {
		name, at := fmt.Sprint("k", i), time.Duration(i+1)*10*time.Second
		now := h.StoreTime(at)
		call := history.Call{
			Op:    history.Op{Kind: history.Mark, Key: name, Step: name, Attempt: name, Note: name, Result: name, TTL: time.Minute},
			Began: at, Ended: at + time.Millisecond,
			Answer: &history.Answer{Outcome: api.Claimed, Now: now, Record: history.Record{
				Key: name, Step: name, State: api.StateCommitted, Note: name, Result: name, Token: api.Token(10 + i), Attempts: 1,
				TTL: time.Minute, CreatedAt: now, UpdatedAt: now, ExpiresAt: now.Add(time.Minute),
			}},
		}
		h.Calls, h.Sends = append(h.Calls, call), append(h.Sends, history.Send{Call: call, Request: i + 1})
		h.Effects = append(h.Effects, history.Effect{Name: name, Grant: *call.Answer})
		h.Hashes = append(h.Hashes, history.Hash{StateHash: api.StateHash{Name: name, Index: 9, Hash: "same"}, Final: true})
	}
	for i, mark := range h.Calls {
		at := h.Healed + time.Duration(i)*time.Second
		h.Sends = append(h.Sends, history.Send{Request: 3 + i, Call: history.Call{
			Op: history.Op{Kind: history.Lookup, Key: mark.Op.Key}, Began: at, Ended: at + time.Millisecond,
			Answer: &history.Answer{Outcome: api.OK, Now: h.StoreTime(at), Record: mark.Answer.Record},
		}})
	}
	return h
}

func setSecondToken(h *history.History, token api.Token) {
	h.Sends[1].Answer.Record.Token, h.Sends[3].Answer.Record.Token = token, token
}

// runAgain adds a second effect under the first effect's step, granted the given time after it.
func runAgain(h *history.History, key string, after time.Duration) {
	again := h.Effects[0]
	r := &again.Grant.Record
	r.Key, r.Token, r.CreatedAt, r.UpdatedAt = key, 99, r.CreatedAt.Add(after), r.UpdatedAt.Add(after)
	h.Effects = append(h.Effects, again)
}

// reopen adds an unanswered reopen of the first key, and makes the read-back find that key
// released.
func reopen(h *history.History, token api.Token, applied api.Applied) {
	const at = 25 * time.Second
	h.Sends = append(h.Sends, history.Send{Request: 9, Call: history.Call{
		Op:    history.Op{Kind: history.Reopen, Key: "k0", Token: token, Note: "why"},
		Began: at, Ended: at + time.Millisecond, Code: api.Unavailable, Applied: applied,
	}})
	r, now := &h.Sends[2].Answer.Record, h.StoreTime(at)
	r.State, r.Result, r.Note, r.UpdatedAt, r.ExpiresAt = api.StateReleased, "", "why", now, now.Add(r.TTL)
}

func TestEachCheckFindsItsOwnViolationsAndNoOthers(t *testing.T) {
	lagBy := func(h *history.History, d time.Duration) {
		h.Sends[3].Began, h.Sends[3].Ended = h.Sends[3].Began+d, h.Sends[3].Ended+d
	}
	skew := func(h *history.History, d time.Duration) { h.Faults = []history.Fault{{Skew: d, Ended: time.Minute}} }
	for name, c := range map[string]struct {
		spoil func(*history.History)
		want  []Name
	}{
		"nothing": {func(*history.History) {}, nil},

		"a token falls across groups": {func(h *history.History) { setSecondToken(h, 9) }, []Name{Tokens}},
		"a token comes twice":         {func(h *history.History) { setSecondToken(h, 10) }, []Name{Tokens}},
		"a token is too large":        {func(h *history.History) { setSecondToken(h, 1<<53) }, []Name{Tokens}},

		"time falls across groups":       {func(h *history.History) { h.Sends[3].Answer.Now = h.Sends[2].Answer.Now - 1 }, []Name{Time}},
		"time is ahead":                  {func(h *history.History) { h.Sends[3].Answer.Now += 200_000 }, []Name{Time}},
		"time stands still":              {func(h *history.History) { lagBy(h, 3*time.Second) }, []Name{Time}},
		"time follows a far wrong clock": {func(h *history.History) { lagBy(h, 3*time.Second); skew(h, -time.Hour) }, []Name{Time}},
		"time follows a near clock back": {func(h *history.History) { lagBy(h, 3*time.Second); skew(h, -3*time.Second) }, []Name{Time}},
		"time follows a near clock ahead": {
			func(h *history.History) { h.Sends[3].Answer.Now += 3_000_000; skew(h, 3*time.Second) }, []Name{Time},
		},

		"a caller gets another's answer": {func(h *history.History) { h.Calls[0].Answer = h.Calls[1].Answer }, []Name{Calls}},
		"a client drops a field":         {func(h *history.History) { h.Calls[0].Op.Step = "asked" }, []Name{Calls}},
		"a client answers a lookup from memory": {func(h *history.History) {
			again := h.Sends[2].Call
			again.Began, again.Ended = again.Ended+1, again.Ended+2
			h.Calls = append(h.Calls, h.Sends[2].Call, again)
		}, []Name{Calls}},
		"a caller is told not applied": {func(h *history.History) { h.Calls[0].Answer, h.Calls[0].Applied = nil, api.AppliedNo }, []Name{Calls}},
		"a caller is told unknown":     {func(h *history.History) { h.Calls[0].Answer, h.Calls[0].Applied = nil, api.AppliedUnknown }, nil},

		"an effect runs again under its key":  {func(h *history.History) { runAgain(h, "k0", time.Minute-time.Microsecond) }, []Name{Ledger}},
		"an effect runs again under its step": {func(h *history.History) { runAgain(h, "fresh", time.Second) }, []Name{Ledger}},
		"an effect runs again after its TTL":  {func(h *history.History) { runAgain(h, "k0", time.Minute) }, nil},
		"a late copy of a mark outlives the next effect": {func(h *history.History) {
			runAgain(h, "k0", time.Minute)
			late, answer := h.Sends[0], *h.Sends[0].Answer
			late.Began, late.Ended, late.Request, late.Answer = 200*time.Second, 201*time.Second, 9, &answer
			r, now := &answer.Record, h.StoreTime(late.Began)
			answer.Now, r.Token, r.CreatedAt, r.UpdatedAt, r.ExpiresAt = now, 100, now, now, now.Add(r.TTL)
			h.Sends = append(h.Sends, late)
		}, nil},
		"an effect runs again on a freed step": {
			func(h *history.History) { h.Effects[0].FreesStep = true; runAgain(h, "fresh", time.Second) }, nil,
		},

		"an effect runs again once it is reversed": {
			func(h *history.History) { h.Effects[0].Reversed = true; runAgain(h, "k0", time.Second) }, nil,
		},
		"an effect that is later reversed was a repeat": {
			func(h *history.History) { runAgain(h, "k0", time.Second); h.Effects[2].Reversed = true }, []Name{Ledger},
		},

		"a reader of events skips one": {func(h *history.History) {
			h.Events = []history.Event{{Cursor: "1"}, {Cursor: "2"}}
			h.Followed = h.Events[1:]
		}, []Name{Events}},

		"a result is dropped by a reopen": {func(h *history.History) { reopen(h, 10, api.AppliedUnknown) }, nil},
		"a result is dropped by a reopen with another token": {
			func(h *history.History) { reopen(h, 11, api.AppliedUnknown) }, []Name{Linearizable, ReadBack},
		},
		"a result is dropped by a reopen that was not applied": {
			func(h *history.History) { reopen(h, 10, api.AppliedNo) }, []Name{Linearizable, ReadBack},
		},
		"a result is lost": {
			func(h *history.History) { h.Sends[2].Answer.Record = history.Record{Key: "k0", State: api.StateAbsent} }, []Name{Linearizable, ReadBack},
		},
		"a result is not read back": {func(h *history.History) { h.Sends = h.Sends[:3] }, []Name{ReadBack}},

		"replicas differ":      {func(h *history.History) { h.Hashes[1].Hash = "other" }, []Name{Replicas}},
		"a replica stays back": {func(h *history.History) { h.Hashes[1].Index-- }, []Name{Replicas}},
		"no replica is hashed": {func(h *history.History) { h.Hashes = nil }, []Name{Replicas}},
		"two lead in one term": {func(h *history.History) { h.Terms = []history.Term{{Number: 2, Leader: "a"}, {Number: 2, Leader: "b"}} }, []Name{Replicas}},
		"a node ends":          {func(h *history.History) { h.Exits = []string{"n1 ended"} }, []Name{Progress}},
		"writes do not go on":  {func(h *history.History) { h.Stalls = []string{"no write"} }, []Name{Progress}},
	} {
		h := sound()
		c.spoil(h)
		if judgement := Judge(h, time.Minute); !slices.Equal(judgement.Faulted(), c.want) {
			t.Errorf("%s: %v failed, want %v:\n%+v", name, judgement.Faulted(), c.want, judgement.Checks)
		}
	}
}

func result(t *testing.T, judgement Judgement, name Name) Result {
	t.Helper()
	if judgement.Passed || len(judgement.Faulted()) > 0 {
		t.Errorf("it passed (%t), or the store is blamed by %v", judgement.Passed, judgement.Faulted())
	}
	return judgement.Checks[slices.IndexFunc(judgement.Checks, func(r Result) bool { return r.Name == name })]
}

func TestARunThatProvesTooLittleFails(t *testing.T) {
	h := sound()
	few := result(t, Judge(h, time.Minute), Coverage)
	for _, what := range []string{"answers", "calls", "side effects", "takeovers"} {
		if !strings.Contains(fmt.Sprint(few.Examples), "too few "+what+": ") {
			t.Errorf("nothing about %s in %q", what, few.Examples)
		}
	}
	h.Faults, h.Terms = []history.Fault{{TakesLeader: true, Alone: true}}, []history.Term{{Number: 2}}
	if got := result(t, Judge(h, time.Minute), Coverage).Violations; got != few.Violations+1 {
		t.Errorf("with a leader taken and no election there are %d violations, and %d without", got, few.Violations)
	}
	if got := result(t, Judge(sound(), 0), Decided); got.Passed() {
		t.Error("a search that had no time passed")
	}
}
