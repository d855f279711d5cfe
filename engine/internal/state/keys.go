package state

import (
	"bytes"
	"encoding/binary"

	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

// space is the first byte of a Pebble key, and says what kind of value it has. A name is encoded as
// its namespace, a zero byte, and its key. Neither part can hold that byte, so names sort by
// namespace and then by key.
//
// A settled record is stored under its expiry, and only a small stub under its name. Callers' keys
// are random, so compaction rewrites everything that is stored by name at every level. Expiries
// rise, so the tables that hold them are written once, swept in order, and dropped whole.
type space byte

const (
	journalSpace           space = 'j' // j index           → an entry that the other spaces do not reflect yet
	linkSpace              space = 'l' // l index           → nothing; see links.go
	metaSpace              space = 'm' // m                 → StoredMeta
	rowSpace               space = 'n' // n namespace       → StoredNamespace
	openSpace              space = 'o' // o name            → nothing; one for each open record
	leaseSpace             space = 'p' // p lease end, name → nothing; one for each of those whose doubt is not in the history
	copySpace              space = 'q' // q name, 0, hash, key → nothing; one for each key with a copy of that name's result
	recordSpace            space = 'r' // r name            → StoredRecord; if settled, a stub with its state and expiry
	stepSpace              space = 's' // s name of a step  → the key last granted under it
	eventsByKeySpace       space = 'u' // u name, 0, id     → nothing
	eventSpace             space = 'v' // v id              → StoredEvent
	eventsByNamespaceSpace space = 'w' // w namespace, 0, id → nothing
	expirySpace            space = 'x' // x expiry, name    → StoredRecord; one for each settled record
)

// idSize is the size of an index, a time or an event's id in a key.
const idSize = 8

func (s space) start() []byte { return []byte{byte(s)} }
func (s space) end() []byte   { return []byte{byte(s) + 1} }

func (s space) appendKey(buf []byte, name rules.Name) []byte {
	return appendName(append(buf, byte(s)), name)
}

func appendName(buf []byte, name rules.Name) []byte {
	buf = append(buf, name.Namespace...)
	buf = append(buf, 0)
	return append(buf, name.Key...)
}

func parseName(encoded []byte) (rules.Name, bool) {
	namespace, key, ok := bytes.Cut(encoded, []byte{0})
	return rules.Name{Namespace: string(namespace), Key: string(key)}, ok
}

func appendID(buf []byte, id uint64) []byte { return binary.BigEndian.AppendUint64(buf, id) }

// idOf returns the id with which a key ends.
func idOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-idSize:]) }

func journalKey(index uint64) []byte { return appendID(journalSpace.start(), index) }
func linkKey(index uint64) []byte    { return appendID(linkSpace.start(), index) }
func rowKey(namespace string) []byte { return append(rowSpace.start(), namespace...) }

// eventsOfKey appends the prefix of a key's entries in its index of events. The events of a whole
// namespace are under the empty key.
func eventsOfKey(buf []byte, name rules.Name) []byte {
	return append(eventsByKeySpace.appendKey(buf, name), 0)
}

func eventsOfNamespace(buf []byte, namespace string) []byte {
	return eventsByNamespaceSpace.appendKey(buf, rules.Name{Namespace: namespace})
}

func (s space) appendTime(buf []byte, at clock.Time) []byte {
	return appendID(append(buf, byte(s)), uint64(at))
}

func appendExpiryPrefix(buf []byte, at clock.Time) []byte { return expirySpace.appendTime(buf, at) }

func appendExpiryKey(buf []byte, at clock.Time, name rules.Name) []byte {
	return appendName(appendExpiryPrefix(buf, at), name)
}

// parseExpiryKey also parses a key of the index of leases.
func parseExpiryKey(key []byte) (clock.Time, rules.Name) {
	name, _ := parseName(key[9:])
	return clock.Time(binary.BigEndian.Uint64(key[1:9])), name
}

func stepOf(r *rules.Record) rules.Name { return rules.Name{Namespace: r.Namespace, Key: r.Step} }
