package state

import (
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/fault"
)

// Apply executes an entry atomically and returns the results of each of
// its batches. It skips an entry at or below the applied index, and returns
// no results for it. It may keep the entry's operations, which must not change.
// Calls of Apply and Restore must not overlap.
func (m *Machine) Apply(entry Entry) (results [][]api.Result, err error) {
	err = m.change(func() error {
		if entry.Index <= m.buffer.Index {
			return nil
		}
		if !entry.Unawaited {
			results = resultsFor(entry.Batches)
		}
		return m.apply(entry, results)
	})
	return results, err
}

func (m *Machine) apply(entry Entry, results [][]api.Result) error {
	err := m.prepareFor(entry)
	switch {
	case err != nil:
	case m.cfg.Sync:
		err = m.journal(entry, func() error { return m.execute(entry, results) })
	default:
		err = m.execute(entry, results)
	}
	if err != nil {
		return err
	}
	m.publish()
	if m.buffer.filter.full() {
		signal(m.filterFull)
	}
	if entry.NoSpace {
		m.reclaimer.urge()
	}
	if m.buffer.bytes >= maxBufferBytes || m.buffer.swept > 0 {
		if err := m.startWrite(); err != nil {
			return err
		}
	}
	return m.pinForScans()
}

// prepareFor writes the buffer ahead of a sweep, which reads only the database.
func (m *Machine) prepareFor(entry Entry) error {
	if entry.Sweep == 0 {
		return nil
	}
	return m.write()
}

// execute applies an entry to the buffer, and fills in results if there are any.
func (m *Machine) execute(entry Entry, results [][]api.Result) (err error) {
	b := m.buffer
	if b.stored, err = newReader(m.db); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.stored.close()) }()

	b.enter(entry)
	if err := b.sweep(entry.Sweep); err != nil {
		return err
	}
	var unread api.Result
	for i, ops := range entry.Batches {
		budget := budgetFor(ops)
		for j, op := range ops {
			if err := b.fetchAhead(ops[j:], entry.Batches[i+1:]); err != nil {
				return err
			}
			result := &unread
			if results != nil {
				result = &results[i][j]
			}
			if err := b.execute(op, entry.NoSpace, &budget, result); err != nil {
				return err
			}
			if results != nil {
				own(result)
			}
		}
	}
	return nil
}

// execute runs one operation. If its answer does not fit, it has no effect.
func (b *buffer) execute(op api.Op, noSpace bool, budget *answerBudget, result *api.Result) error {
	var facts rules.Facts
	if err := b.gather(op, &facts); err != nil {
		return err
	}
	decision := rules.Decide(op, facts)
	if noSpace && decision.Creates(facts) {
		*result = api.Result{Err: fault.New(api.NoSpace, "a disk of the store is nearly full, so it takes no new keys; its status says which")}
		return nil
	}
	if b.Paused && decision.StartsWork(op) {
		*result = api.Result{Err: fault.New(api.Paused, "%s", PausedReason)}
		return nil
	}
	result.Answer, result.Err = decision.Answer(b.Clock), nil
	b.correct(&result.Record)
	if !budget.admit(result) || decision.Effect == rules.None {
		return nil
	}
	err := b.replace(&facts.Record, &decision.Record)
	if decision.Effect == rules.Grant {
		b.granted(&decision.Record)
	}
	return err
}

// signal wakes whoever waits on a channel with room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
