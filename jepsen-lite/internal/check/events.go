package check

import (
	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// events checks the store's own history. A reader that followed it through the faults must have had
// just what is there at the end, in the same order. And that must tell, once, of each acknowledged
// takeover, and of each grant that a takeover or a reopen has ended.
func (j *judge) events(r *Result) {
	for i, followed := range j.Followed {
		var final history.Event
		if i < len(j.History.Events) {
			final = j.History.Events[i]
		}
		if followed != final {
			r.fail("event %d was %+v to a reader who followed them, and at the end is %+v", i, followed, final)
			break
		}
	}

	told := map[history.Event]int{}
	for _, e := range j.History.Events {
		if e.Op == api.EventTakeover || e.Op == api.EventReconcile || e.Op == api.EventMark { // Each is a kind of grant.
			e.Op = api.EventClaim
		}
		e.Cursor = ""
		told[e]++
	}
	wantOnce := func(send *history.Send, op api.EventOp, token api.Token) {
		if count := told[history.Event{Name: send.Op.Name(), Op: op, Token: token}]; count != 1 {
			r.fail("the history has the %s with the token %d %d times, after: %s", op, token, count, j.describe(send))
		}
	}
	for _, send := range j.answered {
		switch op, answer := &send.Op, send.Answer; {
		case op.Kind == history.Claim && op.Token != 0 && answer.Outcome == api.Claimed && answer.Record.UpdatedAt == answer.Now:
			wantOnce(send, api.EventClaim, op.Token)
			wantOnce(send, api.EventClaim, answer.Record.Token)
		case op.Kind == history.Reopen && op.Token != 0 && answer.Outcome == api.OK && answer.Record.Note == op.Note:
			wantOnce(send, api.EventClaim, op.Token)
		}
	}
	j.Figures.Events = len(j.Followed)
	r.summarize("a reader followed %d with no gap or repeat, and they tell of every takeover", len(j.Followed))
}
