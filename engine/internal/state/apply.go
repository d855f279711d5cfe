package state

import (
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/fault"
)

// Apply executes an entry atomically, and returns the results of each of its batches. An entry at
// or below the applied index is skipped, and has no results.
//
// The machine may keep the entry's operations, and the results share its memory, so the caller must
// change neither. Calls of Apply and Restore must not overlap.
func (m *Machine) Apply(entry Entry) (results [][]api.Result, err error) {
	m.applying.Begin()
	defer m.applying.End()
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
	found, err := m.findExpired(entry)
	if err != nil {
		return err
	}
	if m.cfg.Sync {
		err = m.journal(entry, func() error { return m.execute(entry, found, results) })
	} else {
		err = m.execute(entry, found, results)
	}
	if err != nil {
		return err
	}
	m.publish()
	if m.buffer.filter.full() {
		signal(m.filterFull)
	}
	if entry.NoSpace {
		m.reclaimer.wakeIfWorthwhile()
	}
	m.sendScout(found)
	if m.buffer.worthWriting() {
		if err := m.startWrite(); err != nil {
			return err
		}
	}
	return m.pinForScans()
}

// execute applies an entry to the buffer. It fills in results, unless that is nil.
func (m *Machine) execute(entry Entry, found *stretch, results [][]api.Result) (err error) {
	b := m.buffer
	b.stored, err = newReader(m.db)
	b.stored.progress = &m.applying
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.stored.close()) }()

	b.beginEntry(entry)
	if err := b.sweep(found); err != nil {
		return err
	}
	defer b.countUnused(entry, b.bytes)
	var discarded api.Result
	for i, ops := range entry.Batches {
		budget := budgetFor(ops)
		for j, op := range ops {
			if err := b.fetchAhead(ops[j:], entry.Batches[i+1:]); err != nil {
				return err
			}
			result := &discarded
			if results != nil {
				result = &results[i][j]
			}
			if err := b.execute(op, entry.NoSpace, &budget, result); err != nil {
				return err
			}
		}
	}
	return nil
}

// execute decides one operation, and stores its effect. An operation whose answer does not fit in
// the budget has no effect, so that the caller can safely send it again.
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
	b.adjustForRestore(&result.Record)
	if !budget.admit(result) || decision.Effect == rules.None {
		return nil
	}
	err := b.replace(&facts.Record, &decision.Record)
	if decision.Effect == rules.Grant {
		b.granted(&decision.Record)
	}
	return err
}

// signal sends on a channel of capacity one, unless a signal is already waiting there.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
