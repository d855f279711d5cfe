package check

import (
	"cmp"
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// ledger checks the store's main promise against the side effects that the workload really ran. An
// effect may run again under the same key or step only after the previous effect's record has
// expired, or an operator has reversed that effect.
func (j *judge) ledger(r *Result) {
	// A delayed copy of a mark can store the same result again in a later record, so a commit is
	// identified by its record's creation time as well.
	type commit struct {
		result  string
		created history.Time
	}
	expiries := map[commit]history.Time{} // for the commits that an answer showed
	for _, send := range j.answered {
		record := &send.Answer.Record
		expiries[commit{record.Result, record.CreatedAt}] = record.ExpiresAt
	}
	// If no answer showed the commit, the grant gives a lower bound: a record is settled no earlier
	// than it is granted, and the workload's takeovers never shorten a TTL.
	livesUntil := func(e *history.Effect) history.Time {
		granted := &e.Grant.Record
		return max(expiries[commit{e.Name, granted.CreatedAt}], granted.UpdatedAt.Add(granted.TTL))
	}
	twice := func(first, second *history.Effect) {
		r.fail("an effect ran twice, though its record lived until %s at least:\n%s\n%s",
			livesUntil(first).Since(j.epoch), first.Grant.Describe(j.epoch), second.Grant.Describe(j.epoch))
	}

	effects := slices.SortedStableFunc(slices.Values(j.History.Effects), func(a, b history.Effect) int {
		return cmp.Compare(a.Grant.Record.Token, b.Grant.Record.Token)
	})
	byKey, byStep := map[history.Name]*history.Effect{}, map[history.Name]*history.Effect{}
	for i := range effects {
		effect := &effects[i]
		record := &effect.Grant.Record
		step := history.Name{Namespace: record.Namespace, Key: record.Step}
		if last := byKey[record.Name()]; last != nil && record.CreatedAt < livesUntil(last) {
			twice(last, effect)
		} else if last := byStep[step]; last != nil && record.Step != "" && !last.FreesStep && record.UpdatedAt < livesUntil(last) {
			twice(last, effect)
		}
		if !effect.Reversed {
			byKey[record.Name()], byStep[step] = effect, effect
		}
	}
	j.Figures.Effects = len(effects)
	r.summarize("of %d side effects, none ran twice while its record lived", len(effects))
}

// readBack checks that every result which an answer showed is still there after the last fault,
// unless its TTL has run out or a reopen with its token may have dropped it. After a redaction, the rest
// of its record must be.
func (j *judge) readBack(r *Result) {
	final := map[history.Name]*history.Send{}
	for _, send := range j.answered {
		if send.Began >= j.Healed && send.Op.Kind == history.Lookup && send.Op.Key != "" {
			final[send.Op.Name()] = send
		}
	}

	reopened, redacted := map[grantID]bool{}, map[history.Name]bool{}
	for i := range j.Sends {
		send := &j.Sends[i]
		if send.Op.Kind == history.Redact && send.MayHaveApplied() {
			redacted[send.Op.Name()] = true
		}
		if send.Op.Kind == history.Reopen && send.MayHaveApplied() && (send.Answer == nil || send.Answer.Outcome == api.OK) {
			reopened[grantID{send.Op.Name(), send.Op.Token}] = true
		}
	}
	seen, gone := map[grantID]bool{}, 0
	for _, send := range j.answered {
		record := &send.Answer.Record
		shown := record.State == api.StateCommitted && send.Answer.HasResult()
		if !shown || send.Ended >= j.Healed || seen[grantOf(record)] {
			continue
		}
		seen[grantOf(record)] = true
		last := final[record.Name()]
		want := *record
		if last != nil && last.Answer.Record.Redacted && redacted[record.Name()] {
			want.Result, want.Note, want.Redacted = "", "", true
		}
		switch {
		case last == nil:
			r.fail("a result could not be read back: %s", j.describe(send))
		case last.Answer.Now >= record.ExpiresAt, reopened[grantOf(record)]:
			gone++
		case last.Answer.Record != want:
			r.fail("a result was lost:\n%s\n%s", j.describe(send), j.describe(last))
		default:
			j.ReadBack++
		}
	}
	r.summarize("%d acknowledged results were there at the end, and the other %d had expired or been reopened", j.ReadBack, gone)
}
