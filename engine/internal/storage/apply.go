package storage

import (
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/machine"
)

// Apply implements [machine.Machine].
func (m *Machine) Apply(entry machine.Entry) (results [][]api.Result, err error) {
	err = m.change(func() error {
		if entry.Index <= m.buffer.Index {
			return nil
		}
		if results, err = m.apply(entry); err != nil {
			return err
		}
		return m.pinForHashes()
	})
	return results, err
}

func (m *Machine) apply(entry machine.Entry) (_ [][]api.Result, err error) {
	b := m.buffer
	if entry.Sweep > 0 { // it reads the expiry index in the database
		if err := m.write(); err != nil {
			return nil, err
		}
	}
	if b.stored, err = newReader(m.db); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, b.stored.iter.Close()) }()

	b.Index, b.Clock = entry.Index, max(b.Clock, entry.Stamp)
	swept, err := b.sweep(entry.Sweep)
	if err != nil {
		return nil, err
	}
	results := make([][]api.Result, len(entry.Batches))
	for i, ops := range entry.Batches {
		if results[i], err = b.execute(ops); err != nil {
			return nil, err
		}
	}

	if !m.cfg.Sync && swept == 0 && b.bytes < maxBufferBytes {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.applied = b.Position
		return results, nil
	}
	err = m.write()
	m.reclaimer.add(swept)
	return results, err
}

// execute runs one batch. An operation whose answer does not fit has no effect.
func (b *buffer) execute(ops []api.Op) ([]api.Result, error) {
	results := make([]api.Result, len(ops))
	budget := budgetFor(ops)
	for i, op := range ops {
		decision, old, err := decide(b, op, b.meta)
		if err != nil {
			return nil, err
		}
		results[i] = budget.admit(decision.Answer(b.Clock))
		if results[i].Err != nil || decision.Effect == rules.None {
			continue
		}
		if err := b.replace(&old, &decision.Record); err != nil {
			return nil, err
		}
		if decision.Effect == rules.Grant {
			b.granted(&decision.Record)
		}
	}
	return results, nil
}
