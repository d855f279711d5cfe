package state

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"math"
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/fault"
)

// These bound one call of [Machine.Select], and so the entry that erases what it has found.
const maxSelected, maxSelectBytes = 512, 16 << 20

// Selection says which keys of a namespace to erase.
type Selection struct {
	Namespace, Prefix string
	Scopes            []string // If there are any, the key, the step or the fingerprint must contain one.
	Purge             bool     // A record or an event that is later than the last purge is left out.
	Cursor            string

	until uint64
}

// Selected is the next of the keys that a [Selection] selects, with the count of their records.
type Selected struct {
	Keys []string
	api.Erased
}

// Start returns a cursor that stands for no cursor.
func (s *Selection) Start() string { return base64.RawURLEncoding.EncodeToString(s.first(recordSpace)) }

func (s *Selection) first(in space) []byte {
	return in.appendKey(nil, rules.Name{Namespace: s.Namespace, Key: s.Prefix})
}

func (s *Selection) inScope(texts ...string) bool {
	return s.Scopes == nil || slices.ContainsFunc(s.Scopes, func(scope string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, scope) })
	})
}

// Select goes through the records, and then through the history, which has keys that no longer have a
// record. A cursor is the Pebble key to go on from, in base64.
func (m *Machine) Select(s Selection) (found Selected, _ error) {
	records, events := s.first(recordSpace), s.first(eventsByKeySpace)
	from, err := base64.RawURLEncoding.DecodeString(cmp.Or(s.Cursor, s.Start()))
	if err != nil || !bytes.HasPrefix(from, records) && !bytes.HasPrefix(from, events) {
		return found, fault.Invalid("cursor: not the next of an earlier call with these fields")
	}
	var next []byte
	err = m.readWritten(func(r *reader, at meta) error {
		row, err := r.row(s.Namespace)
		if err != nil {
			return err
		}
		if s.until = math.MaxUint64; s.Purge {
			s.until = row.PurgedUntil
		}
		scanned := 0
		scan := func(from, prefix []byte, visit func(key, value []byte) (string, int, error)) error {
			return r.each(from, append(slices.Clone(prefix), 0xff), func(key, value []byte) error {
				if len(found.Keys) == maxSelected || scanned >= maxSelectBytes {
					next = slices.Clone(key)
					return errEnough
				}
				selected, size, err := visit(key, value)
				if scanned += readCost + size; selected != "" && !slices.Contains(found.Keys, selected) {
					found.Keys = append(found.Keys, selected)
				}
				return err
			})
		}
		if bytes.HasPrefix(from, records) {
			err := scan(from, records, func(key, _ []byte) (string, int, error) { return s.record(r, key, at, &found.Erased) })
			if err != nil || next != nil {
				return err
			}
			from = events
		}
		return scan(from, events, func(key, _ []byte) (string, int, error) { return s.event(r, idOf(key)) })
	})
	found.Next = base64.RawURLEncoding.EncodeToString(next)
	return found, err
}

// record returns the key of the record under a Pebble key if that is selected, and the record's size.
func (s *Selection) record(r *reader, key []byte, at meta, found *api.Erased) (selected string, size int, _ error) {
	name, _ := parseName(key[1:])
	record, err := r.record(name)
	if err != nil || !predates(&record, s.until) || !s.inScope(record.Key, record.Step, record.Fingerprint) {
		return "", footprint(&record), err
	}
	if record.At(at.Clock).State != api.StateAbsent {
		found.Records++
	}
	if record.Open() {
		found.Open++
	}
	return name.Key, footprint(&record), nil
}

// event is like record, for an event that has something to erase.
func (s *Selection) event(r *reader, id uint64) (selected string, size int, _ error) {
	e, err := r.event(id)
	if err != nil || !e.predates(id, s.until) || !e.erasable() || !s.inScope(e.Key, e.Step, e.Fingerprint) {
		return "", 0, err
	}
	return e.Key, int(e.footprint()), nil
}
