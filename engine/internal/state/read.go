package state

import (
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
)

// publish shows readers the buffer. Call it between entries.
func (m *Machine) publish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shown = m.buffer.view
	m.clock.Store(int64(m.shown.Clock))
}

// Position returns how far the machine has come.
func (m *Machine) Position() Position {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.shown.Position
}

// Read answers batches at the applied clock, and changes nothing. An
// operation that would have an effect gets the zero result. Once the answers
// are many megabytes it stops, and returns only the batches so far, one at least.
func (m *Machine) Read(batches [][]api.Op) (results [][]api.Result, err error) {
	err = m.read(func(s *state) (err error) {
		results, err = s.lookUp(batches)
		return err
	})
	return results, err
}

// MayReplay guesses, from memory alone, whether ops are all claims or marks
// of committed keys.
func (m *Machine) MayReplay(ops []api.Op) bool {
	m.mu.RLock()
	v := m.shown
	m.mu.RUnlock()
	for _, op := range ops {
		switch op.(type) {
		case api.Claim, api.Mark:
		default:
			return false
		}
		name := rules.TargetOf(op).Name
		if v.filter == nil || v.filter.excludes(recordSpace.appendKey(make([]byte, 0, 128), name)) {
			return false
		}
		if r := v.recent(name); r != nil && r.At(v.Clock).State != api.StateCommitted {
			return false
		}
	}
	return true
}

// read runs f on a state that has every entry applied so far.
func (m *Machine) read(f func(*state) error) error {
	return m.use(func() error {
		s, err := m.openState()
		if err != nil {
			return err
		}
		return errors.Join(f(s), s.stored.close())
	})
}

// openState opens its reader under the lock. The database is given an entry only
// after that has been published, so the reader has nothing newer than the view.
func (m *Machine) openState() (*state, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	stored, err := newReader(m.db)
	return &state{m.shown, stored}, err
}
