package storage

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/machine"
)

// Apply implements [machine.Machine].
func (m *Machine) Apply(entry machine.Entry) (results [][]api.Result, err error) {
	err = m.use(func() error {
		at := m.published()
		if entry.Index <= at.Index {
			return nil
		}
		at.Index, at.Clock = entry.Index, max(at.Clock, entry.Stamp)
		results, err = m.apply(entry, at)
		return err
	})
	return results, err
}

func (m *Machine) apply(entry machine.Entry, at meta) (_ [][]api.Result, err error) {
	stored, err := newReader(m.db)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stored.iter.Close()) }()

	t := m.txn.begin(stored, m.db.NewBatch(), at)
	swept, err := t.sweep(entry.Sweep)
	if err != nil {
		return nil, err
	}
	results := make([][]api.Result, len(entry.Batches))
	for i, ops := range entry.Batches {
		if results[i], err = t.execute(ops); err != nil {
			return nil, err
		}
	}
	if err := t.commit(&pebble.WriteOptions{Sync: m.cfg.Sync}); err != nil {
		return nil, err
	}
	m.reclaimer.add(swept)
	return results, m.publish(t.meta)
}

// execute runs one batch. An operation whose answer does not fit has no effect.
func (t *txn) execute(ops []api.Op) ([]api.Result, error) {
	results := make([]api.Result, len(ops))
	budget := budgetFor(ops)
	for i, op := range ops {
		decision, old, err := decide(t, op, t.meta)
		if err != nil {
			return nil, err
		}
		results[i] = budget.admit(decision.Answer(t.Clock))
		if results[i].Err != nil || decision.Effect == rules.None {
			continue
		}
		if err := t.replace(&old, &decision.Record); err != nil {
			return nil, err
		}
		if decision.Effect == rules.Grant {
			t.granted(&decision.Record)
		}
	}
	return results, nil
}
