package storage

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"sync"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/fault"
)

// hashing is the calls of Hash that are under way. Each may read the database
// for long, so it holds no lock that Apply needs, and is interrupted when the
// database is to be replaced or closed.
type hashing struct {
	running   sync.RWMutex // each call holds it shared
	interrupt chan struct{}
	waiting   []*hashRequest // guarded by Machine.changing
}

// hashRequest waits for the first state at or past an index.
type hashRequest struct {
	index  uint64
	pinned chan struct{} // closed once state is set, and index is that state's
	state  *reader
}

// suspend ends the calls under way, and holds new ones back until resume.
// Only Restore and Close call it, and they never overlap.
func (h *hashing) suspend() (resume func()) {
	close(h.interrupt)
	h.running.Lock()
	h.interrupt = make(chan struct{})
	return h.running.Unlock
}

// Hash implements [machine.Machine].
func (m *Machine) Hash(ctx context.Context, index uint64) (hash api.StateHash, err error) {
	m.hashing.running.RLock()
	defer m.hashing.running.RUnlock()
	defer m.cfg.Latch.Recover(&err)
	req := &hashRequest{index: index, pinned: make(chan struct{})}
	defer func() { err = errors.Join(err, m.endHash(req)) }()

	err = m.change(func() error {
		m.hashing.waiting = append(m.hashing.waiting, req)
		return m.pinForHashes()
	})
	if err != nil {
		return hash, err
	}
	select {
	case <-req.pinned:
	case <-ctx.Done():
	case <-m.hashing.interrupt:
	}
	if err := m.hashEnded(ctx); err != nil {
		return hash, err
	}
	return m.hashState(ctx, req)
}

// pinForHashes gives the current state to the requests that it satisfies.
func (m *Machine) pinForHashes() (err error) {
	m.hashing.waiting = slices.DeleteFunc(m.hashing.waiting, func(req *hashRequest) bool {
		if err != nil || req.index > m.buffer.Index {
			return false
		}
		var state *reader
		if err = m.write(); err == nil {
			state, err = newReader(m.db)
		}
		if err == nil {
			req.index, req.state = m.buffer.Index, state
			close(req.pinned)
		}
		return err == nil
	})
	return err
}

func (m *Machine) endHash(req *hashRequest) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	m.hashing.waiting = slices.DeleteFunc(m.hashing.waiting, func(other *hashRequest) bool { return other == req })
	if req.state == nil {
		return nil
	}
	return req.state.close()
}

func (m *Machine) hashEnded(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return fault.Ended(ctx, api.AppliedNo)
	case <-m.hashing.interrupt:
		return fault.Unavailable("the state was replaced or closed before it was hashed")
	default:
		return nil
	}
}

// hashState covers every key and value: the indexes, the clock and the last
// token too, since a difference there is a different answer later.
func (m *Machine) hashState(ctx context.Context, req *hashRequest) (api.StateHash, error) {
	hash, sum, iter := api.StateHash{Index: req.index}, sha256.New(), req.state.byName
	var size []byte
	for iter.First(); iter.Valid(); iter.Next() {
		if err := m.hashEnded(ctx); err != nil {
			return api.StateHash{}, err
		}
		for _, part := range [][]byte{iter.Key(), iter.Value()} {
			size = binary.AppendUvarint(size[:0], uint64(len(part)))
			sum.Write(size)
			sum.Write(part)
		}
		if space(iter.Key()[0]) == recordSpace {
			hash.Records++
		}
	}
	if err := iter.Error(); err != nil {
		return api.StateHash{}, m.cfg.Latch.Trip(err)
	}
	hash.Hash = hex.EncodeToString(sum.Sum(nil))
	return hash, nil
}
