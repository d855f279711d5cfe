package storage

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/internal/wire"
)

// source is where the facts for a decision come from.
type source interface {
	// record returns the stored record, expired or not.
	record(rules.Name) (rules.Record, error)

	// stepKey returns the key last granted under a step, or "".
	stepKey(step rules.Name) (string, error)
}

// decide gathers the facts that op depends on, and applies the rules.
func decide(src source, op api.Op, at meta) (rules.Decision, rules.Record, error) {
	target := rules.TargetOf(op)
	facts := rules.Facts{
		Record:    rules.Absent(target.Name),
		Step:      rules.Absent(rules.Name{Namespace: target.Namespace}),
		Now:       at.Clock,
		LastToken: at.lastToken,
	}
	var err error
	if target.Key != "" {
		facts.Record, err = src.record(target.Name)
	}
	if err == nil && target.Step != "" {
		facts.Step.Key, err = src.stepKey(rules.Name{Namespace: target.Namespace, Key: target.Step})
	}
	if err == nil && facts.Step.Key != "" {
		facts.Step, err = src.record(facts.Step.Name)
	}
	if err != nil {
		return rules.Decision{}, rules.Record{}, err
	}
	return rules.Decide(op, facts), facts.Record, nil
}

// answerBudget is what is left of a batch's limit on the size of its answers.
type answerBudget int

func budgetFor(ops []api.Op) answerBudget {
	const errorSize = 256 // set aside, so that a refusal always fits
	return answerBudget(api.MaxBatchBytes - errorSize*len(ops))
}

// admit returns the answer if it fits, and otherwise an error in its place.
func (b *answerBudget) admit(answer api.Answer) api.Result {
	size := answerBudget(wire.RecordSize(&answer.Record))
	if size > *b {
		return api.Result{Err: fault.New(api.TooLarge,
			"ops: the answers are over the limit of %d bytes a batch; send this one in another", api.MaxBatchBytes)}
	}
	*b -= size
	return api.Result{Answer: answer}
}

// reader reads single keys from one consistent state of the database.
//
// It seeks an iterator instead of calling Get, which skips the filters of the
// bottom level: nearly every claim is a miss, and would read a block there.
type reader struct {
	iter *pebble.Iterator
	key  []byte
}

func newReader(from pebble.Reader) (*reader, error) {
	iter, err := from.NewIter(&pebble.IterOptions{UseL6Filters: true})
	return &reader{iter: iter}, err
}

// get returns a value that is valid until the next read.
func (r *reader) get(in space, name rules.Name) (value []byte, found bool, err error) {
	r.key = in.appendKey(r.key[:0], name)
	if !r.iter.SeekPrefixGE(r.key) { // the prefix is the whole key
		return nil, false, r.iter.Error()
	}
	value, err = r.iter.ValueAndErr()
	return value, err == nil, err
}

func (r *reader) record(name rules.Name) (rules.Record, error) {
	value, found, err := r.get(recordSpace, name)
	if !found {
		return rules.Absent(name), err
	}
	return decodeRecord(name, value)
}

func (r *reader) stepKey(step rules.Name) (string, error) {
	value, _, err := r.get(stepSpace, step)
	return string(value), err
}

// scan returns an iterator over [from, to) of the same state.
func (r *reader) scan(from, to []byte) (*pebble.Iterator, error) {
	return r.iter.Clone(pebble.CloneOptions{IterOptions: &pebble.IterOptions{LowerBound: from, UpperBound: to}})
}

// Read implements [machine.Machine].
func (m *Machine) Read(batches [][]api.Op) ([][]api.Result, error) {
	results := make([][]api.Result, len(batches))
	return results, m.read(func(r *reader, at meta) error {
		for i, ops := range batches {
			results[i] = make([]api.Result, len(ops))
			budget := budgetFor(ops)
			for j, op := range ops {
				decision, _, err := decide(r, op, at)
				if err != nil {
					return err
				}
				results[i][j] = budget.admit(decision.Answer(at.Clock))
			}
		}
		return nil
	})
}
