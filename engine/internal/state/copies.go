package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/proto/fault"
)

// A guard copies a result to each fresh key that repeats its call. A redaction that left those would
// leave the result to be served, so the copies are in an index under their original, and a redaction
// of any of these keys redacts them all. That erases a copy's note, and so takes it out of the index.

// One entry redacts at most 512 copies, or 16 MiB of them. Like the rules, these limits can change only
// with their version.
const maxCopyBytes, minCopyCost = 16 << 20, 32 << 10

// ErrMoreCopies is the answer to a redaction that has reached that limit. Log it again, and it goes on.
var ErrMoreCopies = fault.Unavailable("the key has more copies than one entry can redact")

// originalOf returns the key whose result a record is a copy of, or "".
func originalOf(r *rules.Record) string {
	key, copied := strings.CutPrefix(r.Note, names.CopyOf)
	if !copied || r.State != api.StateCommitted || len(key) > api.MaxKeyBytes || strings.Contains(key, "\x00") {
		return ""
	}
	return key
}

// requestBytes is how much of the hash of a copy's fingerprint is in the index. An original's key may
// expire and be used for another request, and this tells the copies of the two apart.
const requestBytes = 8

// copyKeyOf returns a record's key in the index of copies, or "" if it is no copy.
func copyKeyOf(r *rules.Record) string {
	original := originalOf(r)
	if original == "" {
		return ""
	}
	request := sha256.Sum256([]byte(r.Fingerprint))
	return copiesOf(rules.Name{Namespace: r.Namespace, Key: original}) + hex.EncodeToString(request[:requestBytes]) + r.Key
}

// copiesOf returns the prefix of an original's entries in that index.
func copiesOf(original rules.Name) string { return string(copySpace.appendKey(nil, original)) + "\x00" }

// adoptCopy adjusts a record that has just been committed, if it is a copy. A copy of a copy is made to
// name the original. If that has been redacted since the guard read it, so is the copy.
func (b *buffer) adoptCopy(r *rules.Record) error {
	key := originalOf(r)
	if key == "" {
		return nil
	}
	source, err := b.record(rules.Name{Namespace: r.Namespace, Key: key})
	if source = source.At(b.Clock); source.Redacted {
		r.Note, r.Result, r.Redacted = "", nil, true
	} else if originalOf(&source) != "" {
		r.Note = source.Note
	}
	return err
}

// redactKin redacts the other keys that hold a result of op's key, and reports whether it has reached
// them all. That key must be redacted last, because its note may be the only way to the others.
func (b *buffer) redactKin(op api.Redact, entry *Entry) (all bool, _ error) {
	named := rules.Name{Namespace: op.Namespace, Key: op.Key}
	stored, err := b.record(named)
	if err == nil {
		all, err = b.redactCopies(named, copiesOf(named), op, entry)
	}
	if !all || originalOf(&stored) == "" {
		return all, err
	}
	original, err := b.record(rules.Name{Namespace: op.Namespace, Key: originalOf(&stored)})
	if err != nil {
		return false, err
	}
	if original.State != api.StateCommitted || original.UpdatedAt > stored.UpdatedAt || !bytes.Equal(original.Result, stored.Result) {
		// The original's key has gone on to other work, which is none of this copy's.
		return b.redactCopies(original.Name, strings.TrimSuffix(copyKeyOf(&stored), op.Key), op, entry)
	}
	if all, err = b.redactCopies(original.Name, copiesOf(original.Name), op, entry); !all {
		return false, err
	}
	return true, b.redactFor(op, original.Key, entry)
}

// redactCopies redacts the copies of an original that have the prefix in the index, and reports whether it
// has reached them all. Pebble must have all the earlier entries.
func (b *buffer) redactCopies(original rules.Name, prefix string, op api.Redact, entry *Entry) (all bool, _ error) {
	all = true
	visit := func(indexed string) error {
		if all = b.copyBytes < maxCopyBytes; !all {
			return errEnough
		}
		found, err := b.record(rules.Name{Namespace: op.Namespace, Key: indexed[len(copiesOf(original))+2*requestBytes:]})
		b.copyBytes += max(footprint(&found), minCopyCost)
		if err != nil || copyKeyOf(&found) != indexed { // This entry may have changed it.
			return err
		}
		return b.redactFor(op, found.Key, entry)
	}
	err := b.stored.each([]byte(prefix), []byte(prefix+"\xff"), func(key, _ []byte) error { return visit(string(key)) })
	for i := 0; all && err == nil && i < len(b.copies); i++ {
		if strings.HasPrefix(b.copies[i], prefix) {
			err = visit(b.copies[i])
		}
	}
	if errors.Is(err, errEnough) {
		return false, nil
	}
	return all && err == nil, err
}

// redactFor redacts another key than op's, as part of it.
func (b *buffer) redactFor(op api.Redact, key string, entry *Entry) error {
	if key == op.Key {
		return nil
	}
	op.Key = key
	ops := []api.Op{op}
	return b.decide(ops, entry, new(budgetFor(ops)), new(api.Result))
}

// copy updates the index of copies. Its sets and deletes of a key alternate; see [writer.open].
func (w *writer) copy(u update) {
	key := copyKeyOf(u.to)
	if u.wasCopy != "" && u.wasCopy != key {
		w.check(w.batch.SingleDelete([]byte(u.wasCopy), nil))
	}
	if key != "" && key != u.wasCopy {
		w.check(w.batch.Set([]byte(key), nil, nil))
	}
}
