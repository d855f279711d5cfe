package state

import (
	"sync"

	"github.com/onceward/onceward/engine/internal/rules"
)

// maxLayerBytes is the size from which a layer takes no more. Two are kept.
const maxLayerBytes = 32 << 20

// layer is the records and steps that a run of entries has changed, in memory.
// It holds what Pebble has yet to be given, and then goes on as a cache: commits
// and retries come soon after their claims.
//
// One goroutine puts while any number get. Nothing is ever taken out, so a reader
// that holds a layer can read it as of any index, however far Apply has gone on.
type layer struct {
	records versions[rules.Record]
	steps   versions[string] // the key last granted, or ""
	bytes   int
}

// versions is every value that some names have had.
type versions[T any] struct {
	mu     sync.RWMutex
	latest map[rules.Name]*version[T]
}

type version[T any] struct {
	value   T
	index   uint64 // of the entry that put it
	earlier *version[T]
}

// put returns the index of the value that it supersedes, or zero.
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

// get returns the value as of an index, or nil. It must not be changed.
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
