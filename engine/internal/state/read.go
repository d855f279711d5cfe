package state

import (
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
)

// publish makes the buffer's state visible to readers. Call it only between entries.
func (m *Machine) publish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.published = m.buffer.view
	m.clock.Store(int64(m.published.Clock))
}

// Position returns how far the machine has come.
func (m *Machine) Position() Position {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.published.Position
}

// Read answers batches at the applied clock, and changes nothing. An operation that would have an
// effect gets the zero result.
//
// Once the answers exceed maxReadBytes, Read stops and returns the batches answered so far. It
// always answers at least one.
func (m *Machine) Read(batches [][]api.Op) (results [][]api.Result, err error) {
	m.reading.Begin()
	defer m.reading.End()
	err = m.read(func(s *readState) (err error) {
		s.stored.progress = &m.reading
		results, err = s.lookUp(batches)
		return err
	})
	return results, err
}

// MayReplay guesses, from memory alone, whether ops are all claims or marks of committed keys. Such
// retries can be answered by a read, without a log entry. A wrong guess costs only time.
func (m *Machine) MayReplay(ops []api.Op) bool {
	m.mu.RLock()
	v := m.published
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
func (m *Machine) read(f func(*readState) error) error {
	return m.use(func() error {
		s, err := m.openReadState()
		if err != nil {
			return err
		}
		return errors.Join(f(s), s.stored.close())
	})
}

// readWritten runs f on Pebble alone, once that has every entry applied so far, and gives it Pebble's own
// meta. The layers may be ahead of that again by then, but they are maps, and cannot be read in order.
func (m *Machine) readWritten(f func(*reader, meta) error) error {
	if err := m.flushBuffer(); err != nil {
		return err
	}
	return m.read(func(s *readState) error {
		at, err := s.stored.meta()
		if err != nil {
			return err
		}
		return f(s.stored, at)
	})
}

// openReadState takes the published view and a Pebble reader under one lock. Pebble receives an
// entry only after that entry has been published, so the reader can have nothing newer than the
// view.
func (m *Machine) openReadState() (*readState, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	stored, err := newReader(m.db.DB)
	return &readState{m.published, stored}, err
}
