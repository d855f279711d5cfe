package state

import (
	"hash/maphash"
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

// newLayer returns an empty layer, with room for as many names as the last one has.
func newLayer(last *layer) *layer {
	l := new(layer)
	l.records.latest = make(map[uint64]*version[rules.Record], len(last.records.latest))
	l.steps.latest = make(map[uint64]*version[string], len(last.steps.latest))
	return l
}

// versions maps the hash of each name to a list of all its values, newest first. The names that have
// one hash share a list. A map keyed by the names themselves would be over twice as large, and a
// layer is too large for the processor's caches already.
type versions[T any] struct {
	mu     sync.RWMutex
	latest map[uint64]*version[T]
	spare  []version[T] // Versions are allocated in blocks, since they are all freed together.
}

type version[T any] struct {
	name    rules.Name
	index   uint64 // of the entry that put it
	earlier *version[T]
	value   T
}

const versionsPerBlock = 64

var layerSeed = maphash.MakeSeed()

func hashOf(name rules.Name) uint64 { return maphash.Comparable(layerSeed, name) }

// put adds a value as of an index. It returns the index of the previous value, or zero.
func (v *versions[T]) put(name rules.Name, index uint64, value *T) (superseded uint64) {
	if len(v.spare) == 0 {
		v.spare = make([]version[T], versionsPerBlock)
	}
	hash, next := hashOf(name), &v.spare[0]
	v.spare = v.spare[1:]
	next.name, next.index, next.earlier, next.value = name, index, v.latest[hash], *value
	v.mu.Lock()
	v.latest[hash] = next
	v.mu.Unlock()
	if previous := next.earlier.find(name, index); previous != nil {
		return previous.index
	}
	return 0
}

// get returns the value as of an index, or nil. The caller must not change it.
func (v *versions[T]) get(name rules.Name, index uint64) *T {
	hash := hashOf(name)
	v.mu.RLock()
	list := v.latest[hash]
	v.mu.RUnlock()
	if found := list.find(name, index); found != nil {
		return &found.value
	}
	return nil
}

func (v *version[T]) find(name rules.Name, index uint64) *version[T] {
	for v != nil && (v.index > index || v.name != name) {
		v = v.earlier
	}
	return v
}
