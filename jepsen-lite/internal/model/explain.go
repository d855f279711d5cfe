package model

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// Violation describes a group of operations that has no legal order.
type Violation struct {
	Text string
	View string // Porcupine's visualisation, as an HTML page
}

// explain finds the longest legal order of part of g, and describes the first answer that cannot
// follow it.
func explain(h *history.History, g group, timeout time.Duration) Violation {
	ops, spec := g.operations(), bounds{g.answerTimes(), g.unanswered()}.specification(history.TimeOf(h.Began))
	_, info := porcupine.CheckOperationsVerbose(spec, ops, timeout)
	var view strings.Builder
	_ = porcupine.Visualize(spec, info, &view) // Writes to a Builder cannot fail.

	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if cmp.Or(cmp.Compare(len(order), len(longest)), slices.Compare(order, longest)) > 0 {
			longest = order
		}
	}
	reached := spec.Init()
	for _, i := range longest {
		_, reached = spec.Step(reached, ops[i].Input, nil)
	}
	var left []*history.Send // the answered sends that are not in that order
	for i, op := range ops {
		if send := op.Input.(input).send; send != nil && send.Answer != nil && !slices.Contains(longest, i) {
			left = append(left, send)
		}
	}
	text := fmt.Sprintf("no order of %d operations is legal", len(g))
	if len(left) == 0 { // The search timed out too early to say more.
		return Violation{text, view.String()}
	}
	first := slices.MinFunc(left, func(a, b *history.Send) int { return cmp.Compare(a.Ended, b.Ended) })
	stuck := slices.MinFunc(left, func(a, b *history.Send) int {
		return cmp.Or(cmp.Compare(a.Answer.Now, b.Answer.Now), cmp.Compare(a.Ended, b.Ended))
	})
	if first.Ended < stuck.Began {
		text += fmt.Sprintf("; after\n%s\nthere came an answer from before it:\n%s", h.Describe(&first.Call), h.Describe(&stuck.Call))
	} else {
		text += fmt.Sprintf("; none gets past\n%s\nwhere the longest has %s", h.Describe(&stuck.Call), spec.DescribeState(reached))
	}
	return Violation{text, view.String()}
}

// withoutMarkup replaces HTML's special characters with lookalikes. Porcupine's page uses a
// description both as text and as HTML, so ordinary escapes would show in one of the two.
var withoutMarkup = strings.NewReplacer("<", "‹", ">", "›", "&", "＆").Replace

// label returns a description that is short enough for a box in the visualisation.
func (in input) label() string {
	if in.send == nil {
		return "end"
	}
	op := &in.send.Op
	p := append(history.With(history.With(nil, "", op.Kind), "", cmp.Or(op.Key, op.Step)), "→")
	if a := in.send.Answer; a != nil {
		return history.With(history.With(p, "", a.Outcome), "", a.Record.State).String()
	}
	return p.String() + " no answer"
}

func (in input) describe(epoch history.Time) string {
	switch {
	case in.send == nil:
		return "end"
	case in.send.Answer == nil:
		return in.send.Op.String() + " → no answer"
	}
	return in.send.Op.String() + " → " + in.send.Answer.Describe(epoch)
}

func (s *state) describe(epoch history.Time) string {
	if s.ended {
		return "ended"
	}
	moment := func(t int64) string { return history.Time(t).Since(epoch) }
	parts := []string{"now " + moment(max(s.now, int64(epoch)))}
	for _, r := range s.records {
		p := history.With(history.Phrase{history.Printable(cmp.Or(r.key, "(minted)"))}, "", r.state)
		p = history.With(p, "step", r.step)
		p = history.With(p, "fingerprint", r.fingerprint)
		p = history.With(p, "token", r.token.describe(func(n int64) string { return strconv.FormatInt(n, 10) }))
		p = history.With(p, "attempts", r.attempts)
		p = history.With(p, "result", r.result)
		p = history.With(p, "note", r.note)
		p = history.With(p, "updated", r.updated.describe(moment))
		p = history.With(p, "in_doubt_since", r.inDoubtSince.describe(moment))
		p = history.With(p, "quiet_since", r.quietSince.describe(moment))
		parts = append(parts, history.With(p, "until", r.deadline.describe(moment)).String())
	}
	return strings.Join(parts, "; ")
}

func (s span) describe(value func(int64) string) string {
	switch {
	case s == span{}:
		return ""
	case s.low == s.high:
		return value(s.low)
	case s.high == unbounded:
		return value(s.low) + ".."
	}
	return value(s.low) + ".." + value(s.high)
}
