package state

import (
	"cmp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// view is the part of the state that is in memory. A copy of a view goes on showing the state as of
// its own index.
type view struct {
	meta
	active, previous *layer
	filter           *filter            // nil until the first is built
	watched          map[string]watched // by namespace; see screen.go
}

// readState is the whole store as of one index: a view, and beneath it a Pebble reader. The reader
// has everything that is older than the view's layers, and nothing newer than the view.
type readState struct {
	view
	stored *reader
}

// record returns the record of a name, even if it has expired. The caller must not change its
// result.
func (s *readState) record(name rules.Name) (rules.Record, error) {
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
	if r := v.active.records.get(name, v.Index); r != nil {
		return r
	}
	return v.previous.records.get(name, v.Index)
}

// stepKey returns the key last granted under a step, or "".
func (s *readState) stepKey(step rules.Name) (string, error) {
	if s.filter.excludes(s.stored.keyOf(stepSpace, step)) {
		return "", nil
	}
	for _, l := range [...]*layer{s.active, s.previous} {
		if key := l.steps.get(step, s.Index); key != nil {
			return *key, nil
		}
	}
	return s.stored.stepKey(step)
}

// gather fills in the facts that the rules need to decide op.
func (s *readState) gather(op api.Op, facts *rules.Facts) (err error) {
	target := rules.TargetOf(op)
	facts.Now, facts.LastToken, facts.Version, facts.Actor = s.Clock, s.lastToken, s.Version, target.Actor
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
	const errorSize = 256 // reserved for each operation, so that its error always fits
	return answerBudget(api.MaxBatchBytes - errorSize*len(ops))
}

// admit charges a result to the budget, and reports whether it fits. If it does not, admit replaces
// the result with an error.
func (b *answerBudget) admit(result *api.Result) bool {
	if size := answerBudget(wire.RecordSize(&result.Record)); size <= *b {
		*b -= size
		return true
	}
	*result = api.Result{Err: fault.New(api.TooLarge,
		"ops: the answers are over the limit of %d bytes a batch; send this one in another", api.MaxBatchBytes)}
	return false
}

// resultsFor returns a zero result for each operation, all in one allocation.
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

// maxReadBytes ends a read early, because a thousand small lookups can ask for a gigabyte.
const maxReadBytes = 4 * api.MaxBatchBytes

func (s *readState) lookUp(batches [][]api.Op) ([][]api.Result, error) {
	var facts rules.Facts
	var answered answerBudget
	results := resultsFor(batches)
	for i, ops := range batches {
		budget := budgetFor(ops)
		for j, op := range ops {
			if err := cmp.Or(s.fetchAhead(ops[j:], batches[i+1:]), s.gather(op, &facts)); err != nil {
				return nil, err
			}
			if refusal := s.moves.admitAny(facts.Record.Name); refusal != nil {
				results[i][j].Err = refusal
			} else if decision := rules.Decide(op, facts); decision.Effect == rules.None {
				result := &results[i][j]
				result.Answer = decision.Answer(s.Clock)
				s.adjustForRestore(&result.Record)
				budget.admit(result)
			}
		}
		answered += budgetFor(ops) - budget
		if answered >= maxReadBytes {
			return results[:i+1], nil
		}
	}
	return results, nil
}
