package state

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/proto/fault"
)

var errReplaced = fault.Unavailable("the state was replaced or closed while it was being read")

// scans tracks the calls that read a whole state: hashes and backups. A scan may take a long time,
// so it holds no lock that Apply needs, and it is interrupted when the database must be replaced or
// closed.
type scans struct {
	running   disk.Mutex      // each scan holds it for reading
	ctx       context.Context // ends to interrupt the scans
	interrupt context.CancelFunc
	waiting   []*pin // protected by Machine.applyMu
}

// pin is a request for a reader of the first state at or past an index.
type pin struct {
	index  uint64
	pinned chan struct{} // closed once state is set
	state  *reader
}

func (s *scans) renew() { s.ctx, s.interrupt = context.WithCancel(context.Background()) }

// suspend interrupts the running scans, and blocks new ones until resume is called. Only Restore
// and Close call it, and they never overlap.
func (s *scans) suspend() (resume func()) {
	s.interrupt()
	s.running.Lock()
	s.renew()
	return s.running.Unlock
}

// scan calls read with the first state whose index is at least the given one. The context that read
// gets also ends if the scan is interrupted.
func (m *Machine) scan(ctx context.Context, index uint64, read func(context.Context, *reader, meta) error) (err error) {
	m.scans.running.RLock()
	defer m.scans.running.RUnlock()
	defer m.cfg.Fatal.Recover(&err)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(m.scans.ctx, func() { cancel(errReplaced) })()

	p := &pin{index: index, pinned: make(chan struct{})}
	defer func() { err = cmp.Or(err, m.unpin(p)) }()
	err = m.change(func() error {
		m.scans.waiting = append(m.scans.waiting, p)
		return m.pinForScans()
	})
	if err != nil {
		return err
	}
	select {
	case <-p.pinned:
	case <-ctx.Done():
		return scanEnded(ctx)
	}
	at, err := p.state.meta()
	if err != nil {
		return m.cfg.Fatal.Set(err)
	}
	return read(ctx, p.state, at)
}

// pinForScans hands a reader of the current state to each scan whose index has been reached.
func (m *Machine) pinForScans() (err error) {
	m.scans.waiting = slices.DeleteFunc(m.scans.waiting, func(p *pin) bool {
		if err != nil || p.index > m.buffer.Index {
			return false
		}
		var state *reader
		err = m.write()
		if err == nil {
			state, err = newReader(m.db.DB)
		}
		if err == nil {
			p.state = state
			close(p.pinned)
		}
		return err == nil
	})
	return err
}

func (m *Machine) unpin(p *pin) error {
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	m.scans.waiting = slices.DeleteFunc(m.scans.waiting, func(other *pin) bool { return other == p })
	if p.state == nil {
		return nil
	}
	return p.state.close()
}

func scanEnded(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), errReplaced) {
		return errReplaced
	}
	return fault.Ended(ctx, api.AppliedNo)
}

// eachPair calls use with every key and value of the replicated state, and counts the records. It
// starts at metaSpace, and so skips the journal and the links, which depend on when this node
// happened to write. A new replicated space must therefore sort after metaSpace.
func (m *Machine) eachPair(ctx context.Context, state *reader, use func(key, value []byte) error) (records int, _ error) {
	iter := state.byName
	for iter.SeekGE(metaSpace.start()); iter.Valid(); iter.Next() {
		if ctx.Err() != nil {
			return 0, scanEnded(ctx)
		}
		value, err := iter.ValueAndErr()
		if err != nil {
			return 0, m.cfg.Fatal.Set(err)
		}
		if err := use(iter.Key(), value); err != nil {
			return 0, err
		}
		if space(iter.Key()[0]) == recordSpace {
			records++
		}
	}
	if err := iter.Error(); err != nil {
		return 0, m.cfg.Fatal.Set(err)
	}
	return records, nil
}
