package report

import (
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/jepsen-lite/internal/check"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

const ms = time.Millisecond

func answered(client int, kind history.Kind, began, ended history.Moment) history.Call {
	return history.Call{Client: client, Op: history.Op{Kind: kind}, Began: began, Ended: ended, Answer: new(history.Answer)}
}

func TestWritesResumeWithTheFirstThatWasSentSinceAndAcknowledged(t *testing.T) {
	h := &history.History{
		Clients: []history.Client{{}, {Node: "n1"}},
		Faults: []history.Fault{
			{Began: 1000 * ms, Ended: 3000 * ms, Alone: true, TakesLeader: true},
			{Began: 1500 * ms, Ended: 9000 * ms, TakesLeader: true},
		},
		Sends: []history.Send{
			{Call: answered(0, history.Claim, 999*ms, 1001*ms)}, // by the old leader
			{Call: answered(0, history.Lookup, 1100*ms, 1200*ms)},
			{Call: answered(1, history.Claim, 1100*ms, 1200*ms)},
			{Call: answered(0, history.Claim, 1100*ms, 1200*ms), Lost: true},
			{Call: history.Call{Op: history.Op{Kind: history.Claim}, Began: 1100 * ms, Ended: 1200 * ms}},
			{Call: answered(0, history.Claim, 1600*ms, 1750*ms)},
			{Call: answered(0, history.Claim, 3100*ms, 3250*ms)},
		},
	}
	r := New(h, check.Judgement{})
	if first := r.Faults[0]; *first.Resumed != 0.75 || *first.Recovered != 0.25 || r.Faults[1].Recovered != nil {
		t.Errorf("got %v, %v and %v", *first.Resumed, *first.Recovered, r.Faults[1].Recovered)
	}
	if want := (Spread{1, 0.75, 0.75}); r.LeaderLoss != want {
		t.Errorf("got %+v, want %+v", r.LeaderLoss, want)
	}
}

func TestTheTimelineHasEachCallWhereItEnded(t *testing.T) {
	h := &history.History{Clients: []history.Client{{}, {Node: "n1"}}, Healed: 500 * ms, Calls: []history.Call{
		answered(0, history.Claim, 10*ms, 12*ms), answered(0, history.Claim, 10*ms, 14*ms), answered(0, history.Claim, 10*ms, 110*ms),
		answered(1, history.Claim, 10*ms, 12*ms), answered(0, history.Lookup, 0, 300*ms),
	}}
	got := New(h, check.Judgement{}).Timeline
	if len(got) != 2 || got[0] != (Interval{Middle: 0.125, Claims: Latency{12, 4, 100}}) || got[1] != (Interval{Middle: 0.375, Lookups: Latency{4, 300, 300}}) {
		t.Errorf("got %+v", got)
	}
}

func TestTextFromAHistoryStaysText(t *testing.T) {
	const text = "<script>\x1b[2J"
	r := New(&history.History{Faults: []history.Fault{{Kind: text, Variant: text, Detail: text}}}, check.Judgement{
		Checks: []check.Result{{Name: check.Progress, Violations: 1, Examples: []string{text}}},
		Views:  []string{`"><script>`},
	})
	page, err := r.html()
	if err != nil || strings.Contains(string(page), "<script>") || strings.Count(string(page), "&lt;script&gt;") != 5 {
		t.Errorf("got %v, and the page\n%s", err, page)
	}
	var terminal strings.Builder
	if r.Print(&terminal); !strings.Contains(terminal.String(), `<script>\x1b[2J`) {
		t.Errorf("the terminal got %q", terminal.String())
	}
}
