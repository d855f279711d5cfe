package state

import (
	"sync"

	"github.com/onceward/onceward/engine/internal/rules"
)

// maxLayerBytes is the size at which the active layer is closed, and a new one begun. The machine
// keeps the active layer and the previous one.
const maxLayerBytes = 32 << 20

// layer holds in memory the records and steps that a run of entries has changed. At first it is the
// only place that has them. Once Pebble has them too it serves as a cache, since commits and
// retries come soon after their claims.
//
// One goroutine writes while any number read. A layer keeps every version and deletes nothing, so a
// reader can see it as of any index, however far Apply has gone on.
type layer struct {
	records versions[rules.Record]
	steps   versions[string] // the key last granted, or ""
	bytes   int
}

// versions maps each name to a list of all its values, newest first.
type versions[T any] struct {
	mu     sync.RWMutex
	latest map[rules.Name]*version[T]
}

type version[T any] struct {
	value   T
	index   uint64 // of the entry that put it
	earlier *version[T]
}

// put adds a value as of an index. It returns the index of the previous value, or zero.
func (v *versions[T]) put(name rules.Name, index uint64, value *T) (superseded uint64) {
	next := &version[T]{value: *value, index: index, earlier: v.latest[name]}
	v.mu.Lock()
	if v.latest == nil {
		v.latest = map[rules.Name]*version[T]{}
	}
	v.latest[name] = next
	v.mu.Unlock()
	if next.earlier == nil {
		return 0
	}
	return next.earlier.index
}

// get returns the value as of an index, or nil. The caller must not change it.
func (v *versions[T]) get(name rules.Name, index uint64) *T {
	v.mu.RLock()
	found := v.latest[name]
	v.mu.RUnlock()
	for ; found != nil; found = found.earlier {
		if found.index <= index {
			return &found.value
		}
	}
	return nil
}
