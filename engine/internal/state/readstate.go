package state

import (
	"bytes"
	"cmp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// view is the part of a state that is in memory. A copy stays true to its index.
type view struct {
	meta
	young, old *layer
	filter     *filter // nil until the first is built
}

// state is the store at one index: a view, over a reader of the database that
// has all that is older than the view's layers, and nothing newer than the view.
type state struct {
	view
	stored *reader
}

// record returns the record of a name, expired or not. Its result is shared.
func (s *state) record(name rules.Name) (rules.Record, error) {
	if s.filter.excludes(s.stored.keyOf(recordSpace, name)) {
		return rules.Absent(name), nil
	}
	if r := s.recent(name); r != nil {
		return *r, nil
	}
	return s.stored.record(name)
}

// recent returns the record of a name if the layers have it.
func (v *view) recent(name rules.Name) *rules.Record {
	if r := v.young.records.get(name, v.Index); r != nil {
		return r
	}
	return v.old.records.get(name, v.Index)
}

// stepKey returns the key last granted under a step, or "".
func (s *state) stepKey(step rules.Name) (string, error) {
	if s.filter.excludes(s.stored.keyOf(stepSpace, step)) {
		return "", nil
	}
	for _, l := range [...]*layer{s.young, s.old} {
		if key := l.steps.get(step, s.Index); key != nil {
			return *key, nil
		}
	}
	return s.stored.stepKey(step)
}

// gather sets facts to those that op depends on.
func (s *state) gather(op api.Op, facts *rules.Facts) (err error) {
	target := rules.TargetOf(op)
	facts.Now, facts.LastToken, facts.Version = s.Clock, s.lastToken, s.Version
	facts.Step = rules.Absent(rules.Name{Namespace: target.Namespace})
	if target.Key == "" {
		facts.Record = rules.Absent(target.Name)
	} else {
		facts.Record, err = s.record(target.Name)
	}
	if err == nil && target.Step != "" {
		facts.Step.Key, err = s.stepKey(rules.Name{Namespace: target.Namespace, Key: target.Step})
	}
	if err == nil && facts.Step.Key != "" {
		facts.Step, err = s.record(facts.Step.Name)
	}
	return err
}

// answerBudget is what is left of a batch's limit on the size of its answers.
type answerBudget int

func budgetFor(ops []api.Op) answerBudget {
	const errorSize = 256 // set aside, so that a refusal always fits
	return answerBudget(api.MaxBatchBytes - errorSize*len(ops))
}

// admit reports whether a result's answer fits, and turns it into an error if not.
func (b *answerBudget) admit(result *api.Result) bool {
	if size := answerBudget(wire.RecordSize(&result.Record)); size <= *b {
		*b -= size
		return true
	}
	*result = api.Result{Err: fault.New(api.TooLarge,
		"ops: the answers are over the limit of %d bytes a batch; send this one in another", api.MaxBatchBytes)}
	return false
}

// resultsFor returns room for a result for each operation.
func resultsFor(batches [][]api.Op) [][]api.Result {
	count := 0
	for _, ops := range batches {
		count += len(ops)
	}
	results, room := make([][]api.Result, len(batches)), make([]api.Result, count)
	for i, ops := range batches {
		results[i], room = room[:len(ops):len(ops)], room[len(ops):]
	}
	return results
}

// own gives a caller its own copy of a result, which a layer may hold too.
func own(result *api.Result) { result.Record.Result = bytes.Clone(result.Record.Result) }

// maxReadBytes ends a read early. A thousand small lookups can ask for a gigabyte.
const maxReadBytes = 4 * api.MaxBatchBytes

func (s *state) lookUp(batches [][]api.Op) ([][]api.Result, error) {
	var facts rules.Facts
	var answered answerBudget
	results := resultsFor(batches)
	for i, ops := range batches {
		budget := budgetFor(ops)
		for j, op := range ops {
			if err := cmp.Or(s.fetchAhead(ops[j:], batches[i+1:]), s.gather(op, &facts)); err != nil {
				return nil, err
			}
			if decision := rules.Decide(op, facts); decision.Effect == rules.None {
				result := &results[i][j]
				result.Answer = decision.Answer(s.Clock)
				s.correct(&result.Record)
				budget.admit(result)
				own(result)
			}
		}
		if answered += budgetFor(ops) - budget; answered >= maxReadBytes {
			return results[:i+1], nil
		}
	}
	return results, nil
}
