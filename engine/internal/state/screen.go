package state

import (
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

// A write is refused when its entry is applied, and by then every node has synced it. A flood that is
// past its limit would so cost the other namespaces as much as one that has none. The machine therefore
// watches each namespace that it has just refused, and lets the leader refuse more of its writes by a
// read. None of this is stored: what passes the screen is still judged when it is applied.

const (
	maxWatched = 16 // Each costs every entry a copy of its row.
	watchFor   = 10 * time.Second
)

// watched is a namespace that has been refused lately.
type watched struct {
	row       *StoredNamespace // This is a copy, as of the view.
	refusedAt *atomic.Int64    // It holds a clock.Time, and is shared by successive views.
}

// watch notes that the entry being applied has refused a write in the namespace.
func (b *buffer) watch(namespace string) {
	if _, known := b.watched[namespace]; !known && len(b.watched)+len(b.newlyRefused) < maxWatched {
		b.newlyRefused[b.keep(namespace, "")] = true
	}
}

// updateWatched ends an entry. It makes a new map, because readers may have the old one.
func (b *buffer) updateWatched() {
	if len(b.watched)+len(b.newlyRefused) == 0 {
		return
	}
	next := map[string]watched{}
	for namespace := range b.newlyRefused {
		next[namespace] = watched{proto.CloneOf(b.rows[namespace]), new(atomic.Int64)}
		next[namespace].refusedAt.Store(int64(b.Clock))
	}
	for namespace, w := range b.watched {
		if row := b.rows[namespace]; row != nil {
			w.row = proto.CloneOf(row)
		}
		if b.Clock < clock.Time(w.refusedAt.Load()).Add(watchFor) {
			next[namespace] = w
		}
	}
	b.watched = next
	clear(b.newlyRefused)
}

// Watches reports whether [Machine.Screen] may refuse any of ops. It looks only at memory.
func (m *Machine) Watches(ops []api.Op) bool {
	m.mu.RLock()
	all := m.published.watched
	m.mu.RUnlock()
	for i := 0; len(all) > 0 && i < len(ops); i++ {
		if _, found := all[creatorIn(ops[i])]; found {
			return true
		}
	}
	return false
}

// creatorIn returns the namespace of a claim or a mark, and "" for any other operation.
func creatorIn(op api.Op) string {
	switch op := op.(type) {
	case api.Claim:
		return op.Namespace
	case api.Mark:
		return op.Namespace
	}
	return ""
}

// Screen returns, for each of ops, the refusal that it would get in the given entry, or nil if it must
// be logged to find out. It uses only the entry's time and what that says of the disks.
func (m *Machine) Screen(ops []api.Op, entry *Entry) (refusals []*api.Error, err error) {
	m.reading.Begin()
	defer m.reading.End()
	refusals = make([]*api.Error, len(ops))
	return refusals, m.read(func(s *readState) error {
		s.stored.progress = &m.reading
		for _, op := range ops { // A call that mixes several watched namespaces is screened for the first.
			if _, found := s.watched[creatorIn(op)]; found {
				return s.screen(creatorIn(op), ops, entry, refusals)
			}
		}
		return nil
	})
}

func (s *readState) screen(namespace string, ops []api.Op, entry *Entry, refusals []*api.Error) error {
	// The turns of the rate that this call takes are not counted against other calls until it is applied.
	// Otherwise its own duplicate could be refused, and not replayed.
	w := s.watched[namespace]
	row := proto.CloneOf(w.row)

	// An operation sees the effects of those before it in its batch, which a read cannot show.
	keys, steps := map[string]bool{}, map[string]bool{}
	var facts rules.Facts
	for i, op := range ops {
		target := rules.TargetOf(op)
		if target.Namespace != namespace {
			continue
		}
		if err := s.gather(op, &facts); err != nil || keys[target.Key] || keys[facts.Step.Key] || steps[target.Step] {
			return err
		}
		decision := rules.Decide(op, facts)
		if creatorIn(op) != "" && decision.Effect != rules.None {
			facts.Now = max(facts.Now, entry.Stamp) // The rate must come back even if nothing is logged.
			if refusals[i] = s.admit(&write{op, &facts, &decision, isMarker(ops[i:])}, entry, row); refusals[i] != nil {
				w.refusedAt.Store(int64(facts.Now))
				continue
			}
		}
		keys[target.Key], steps[target.Step] = target.Key != "", target.Step != ""
		if decision.Effect != rules.None { // It may make room, or open a record that lets a mark overdraw.
			row.MaxBytes, row.MaxOpen = 0, 0
			if decision.Record.Open() {
				row.Open++
			}
		}
	}
	return nil
}
