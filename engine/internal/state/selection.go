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

// searched are the spaces in which a selection looks, in order. The last two have keys that no longer
// have a record.
var searched = []space{recordSpace, eventsByKeySpace, copySpace}

// Select finds the next of the keys. A cursor is the Pebble key to go on from, in base64.
func (m *Machine) Select(s Selection) (found Selected, _ error) {
	from, err := base64.RawURLEncoding.DecodeString(cmp.Or(s.Cursor, s.Start()))
	begun := slices.IndexFunc(searched, func(in space) bool { return bytes.HasPrefix(from, s.first(in)) })
	if err != nil || begun < 0 {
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
		visit := func(key, _ []byte) error {
			if len(found.Keys) == maxSelected || scanned >= maxSelectBytes {
				next = slices.Clone(key)
				return errEnough
			}
			selected, size, err := s.consider(r, key, at, &found.Erased)
			if scanned += readCost + size; selected != "" && !slices.Contains(found.Keys, selected) {
				found.Keys = append(found.Keys, selected)
			}
			return err
		}
		for i := begun; i < len(searched) && err == nil && next == nil; i++ {
			if i > begun {
				from = s.first(searched[i])
			}
			err = r.each(from, append(s.first(searched[i]), 0xff), visit)
		}
		return err
	})
	found.Next = base64.RawURLEncoding.EncodeToString(next)
	return found, err
}

// consider returns the key that a Pebble key is about if that is selected, and the size of what it read.
func (s *Selection) consider(r *reader, key []byte, at meta, found *api.Erased) (selected string, size int, _ error) {
	switch space(key[0]) {
	case recordSpace:
		return s.record(r, key, at, found)
	case eventsByKeySpace:
		return s.event(r, idOf(key))
	default:
		name, _ := parseName(key[1:])
		if original, _, _ := strings.Cut(name.Key, "\x00"); !s.Purge && s.inScope(original) {
			return original, 0, nil
		}
		return "", 0, nil
	}
}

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

// event selects only an event that has something to erase.
func (s *Selection) event(r *reader, id uint64) (selected string, size int, _ error) {
	e, err := r.event(id)
	if err != nil || !e.predates(id, s.until) || !e.erasable() || !s.inScope(e.Key, e.Step, e.Fingerprint) {
		return "", 0, err
	}
	return e.Key, int(e.footprint()), nil
}
