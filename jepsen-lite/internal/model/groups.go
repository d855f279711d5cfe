package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// group is the sends on a set of keys and steps that no send ties to any other.
// A history is linearizable if each of its groups is.
type group []*history.Send

// groupsOf splits the sends that matter. A failed lookup does not, and a write
// that was reported as not applied must not: any trace of it goes unexplained.
func groupsOf(sends []history.Send) (groups []group) {
	ties := ties{}
	var kept []*history.Send
	for i := range sends {
		if send := &sends[i]; send.MayHaveApplied() {
			kept = append(kept, send)
			names := namesIn(send)
			for _, name := range names[1:] {
				ties.join(names[0], name)
			}
		}
	}
	places := map[name]int{}
	for _, send := range kept {
		root := ties.root(namesIn(send)[0])
		if _, ok := places[root]; !ok {
			places[root], groups = len(groups), append(groups, nil)
		}
		groups[places[root]] = append(groups[places[root]], send)
	}
	return groups
}

type name struct{ namespace, key, step string }

// namesIn includes the key in the answer, which ties a minted key to its step.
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

// ties is a disjoint-set forest: each name that is not a root has its parent.
type ties map[name]name

func (t ties) root(n name) name {
	parent, ok := t[n]
	if !ok {
		return n
	}
	t[n] = t.root(parent)
	return t[n]
}

func (t ties) join(a, b name) {
	a, b = t.root(a), t.root(b)
	if a != b {
		t[b] = a
	}
}

// nows returns the times of the group's answers, in order.
func (g group) nows() (nows []history.Time) {
	for _, send := range g {
		if send.Answer != nil {
			nows = append(nows, send.Answer.Now)
		}
	}
	slices.Sort(nows)
	return nows
}

func (g group) unanswered() (count int) {
	for _, send := range g {
		if send.Answer == nil {
			count++
		}
	}
	return count
}

// operations returns the group as Porcupine takes it, with its end. Writes that
// were not answered return after that.
func (g group) operations() []porcupine.Operation {
	inputs := g.inputs()
	var end history.Moment
	for _, send := range g {
		end = max(end, send.Ended+1)
	}
	ops := make([]porcupine.Operation, 0, len(g)+1)
	var rows []int64 // of the picture; when each is free again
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

// inputs returns the sends in order of their beginning, with the orders that
// Porcupine cannot tell from their times. The answered sends of a request keep
// its order, as a batch promises. So do unanswered copies of one write, which
// loses nothing, as they are interchangeable.
//
// There are 64 bits for that. Later sends go without, which allows more orders
// and so never fails a sound history.
func (g group) inputs() []input {
	shown := map[string]bool{} // notes and results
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
