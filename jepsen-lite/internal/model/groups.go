package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// group holds the sends on a set of keys and steps that no send links to any other key or step.
// Groups cannot affect each other, so a history is linearizable if each of its groups is.
type group []*history.Send

// groupsOf splits the sends into groups. It leaves out failed lookups, which have no effect, and
// writes that were reported as not applied. If such a write did take effect, no order can explain
// the answers that show it, and the check fails as it should.
func groupsOf(sends []history.Send) (groups []group) {
	linked := disjointSets{}
	var kept []*history.Send
	for i := range sends {
		if send := &sends[i]; send.MayHaveApplied() {
			kept = append(kept, send)
			names := namesIn(send)
			for _, name := range names[1:] {
				linked.join(names[0], name)
			}
		}
	}
	places := map[name]int{}
	for _, send := range kept {
		root := linked.root(namesIn(send)[0])
		if _, ok := places[root]; !ok {
			places[root], groups = len(groups), append(groups, nil)
		}
		groups[places[root]] = append(groups[places[root]], send)
	}
	return groups
}

type name struct{ namespace, key, step string }

// namesIn returns the keys and steps that a send involves. It includes the key in the answer, which
// links a minted key to its step.
func namesIn(send *history.Send) []name {
	op := &send.Op
	names := []name{{namespace: op.Namespace, key: op.Key}, {namespace: op.Namespace, step: op.Step}}
	if send.Answer != nil {
		names = append(names, name{namespace: op.Namespace, key: send.Answer.Record.Key})
	}
	names = slices.DeleteFunc(names, func(n name) bool { return n.key == "" && n.step == "" })
	if len(names) == 0 {
		return []name{{}}
	}
	return names
}

// disjointSets is a union-find structure. It maps each name that is not a root to its parent.
type disjointSets map[name]name

func (d disjointSets) root(n name) name {
	parent, ok := d[n]
	if !ok {
		return n
	}
	d[n] = d.root(parent)
	return d[n]
}

func (d disjointSets) join(a, b name) {
	a, b = d.root(a), d.root(b)
	if a != b {
		d[b] = a
	}
}

// answerTimes returns the store's time in each of the group's answers, sorted.
func (g group) answerTimes() (answerTimes []history.Time) {
	for _, send := range g {
		if send.Answer != nil {
			answerTimes = append(answerTimes, send.Answer.Now)
		}
	}
	slices.Sort(answerTimes)
	return answerTimes
}

func (g group) unanswered() (count int) {
	for _, send := range g {
		if send.Answer == nil {
			count++
		}
	}
	return count
}

// operations converts the group to Porcupine's form, and adds an operation that stands for the end
// of the history. Unanswered writes return after that one, so they may be placed at any later
// point.
func (g group) operations() []porcupine.Operation {
	inputs := g.inputs()
	var end history.Moment
	for _, send := range g {
		end = max(end, send.Ended+1)
	}
	ops := make([]porcupine.Operation, 0, len(g)+1)
	var rows []int64 // when each row of the visualisation is free again
	for _, in := range append(inputs, input{}) {
		op := porcupine.Operation{Input: in, Metadata: in, Call: int64(end), Return: int64(end)}
		if in.send != nil {
			op.Call, op.Return = int64(in.send.Began), int64(in.send.Ended)
			if in.send.Answer == nil {
				op.Return = int64(end + 1)
			}
		}
		op.ClientId = slices.IndexFunc(rows, func(free int64) bool { return free < op.Call })
		if op.ClientId < 0 {
			op.ClientId, rows = len(rows), append(rows, math.MinInt64)
		}
		rows[op.ClientId] = op.Return
		ops = append(ops, op)
	}
	return ops
}

// inputs returns the sends in the order in which they began, with the ordering constraints that
// Porcupine cannot infer from their times. The answered sends of one request must keep their order,
// as a batch promises. Unanswered copies of one write are kept in order too. They are
// interchangeable, so that rules out nothing and saves work.
//
// Each constraint takes one bit of a uint64. After the first 64, sends are left unconstrained,
// which allows more orders and so never fails a correct history.
func (g group) inputs() []input {
	shown := map[string]bool{} // the notes and results that appear in answers
	for _, send := range g {
		if a := send.Answer; a != nil {
			shown[a.Record.Note], shown[a.Record.Result] = true, true
		}
	}
	delete(shown, "")
	inputs := make([]input, len(g))
	for i, send := range g {
		inputs[i] = input{send: send, guess: send.Answer == nil && !shown[send.Op.Note] && !shown[send.Op.Result]}
	}
	slices.SortStableFunc(inputs, func(a, b input) int { return cmp.Compare(a.send.Began, b.send.Began) })

	type chain struct {
		request int
		op      history.Op
	}
	last, nextBit := map[chain]*input{}, uint64(1)
	for i := range inputs {
		in := &inputs[i]
		key := chain{request: in.send.Request}
		if in.send.Answer == nil {
			key = chain{op: in.send.Op}
		}
		if before := last[key]; before != nil {
			before.bit, in.follows = nextBit, nextBit
			nextBit <<= 1
		}
		last[key] = in
	}
	return inputs
}
