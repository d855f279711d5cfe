package state

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/proto/fault"
)

// A guard copies a result to each fresh key that repeats its step. A redaction that left those would
// leave the result to be served, so the copies are in an index under their original, and a redaction
// of any of these keys redacts them all. That erases a copy's note, and so takes it out of the index.

// One entry redacts at most 512 copies, or 16 MiB of them. Like the rules, these limits can change only
// with their version.
const maxCopyBytes, minCopyCost = 16 << 20, 32 << 10

// ErrMoreCopies is the answer to a redaction that has reached that limit. Log it again, and it goes on.
var ErrMoreCopies = fault.Unavailable("the key has more copies than one entry can redact")

// copyLink is an entry in the index of copies.
type copyLink struct {
	original rules.Name
	key      string
}

// originalOf returns the key whose result a record is a copy of, or "".
func originalOf(r *rules.Record) string {
	key, copied := strings.CutPrefix(r.Note, names.CopyOf)
	marked := r.State == api.StateCommitted && r.Attempt != ""
	if !copied || !marked || r.Step != "" || len(key) > api.MaxKeyBytes || strings.Contains(key, "\x00") {
		return ""
	}
	return key
}

// redactLateCopy redacts a new copy if its original has been redacted. The guard may have read the
// result just before that.
func (b *buffer) redactLateCopy(r *rules.Record) error {
	key := originalOf(r)
	if key == "" {
		return nil
	}
	original, err := b.record(rules.Name{Namespace: r.Namespace, Key: key})
	if original.At(b.Clock).Redacted {
		r.Note, r.Result, r.Redacted = "", nil, true
	}
	return err
}

// redactKin redacts the other keys that hold the result of op's key, and reports whether it has reached
// them all. That key must be redacted last, because its note may be the only way to the others.
func (b *buffer) redactKin(op api.Redact, entry *Entry) (all bool, _ error) {
	stored, err := b.record(rules.Name{Namespace: op.Namespace, Key: op.Key})
	if err != nil {
		return false, err
	}
	original := rules.Name{Namespace: op.Namespace, Key: cmp.Or(originalOf(&stored), op.Key)}
	redact := func(key string) error {
		if key == op.Key {
			return nil
		}
		kin := []api.Op{api.Redact{Namespace: op.Namespace, Key: key, Actor: op.Actor}}
		return b.decide(kin, entry, new(budgetFor(kin)), new(api.Result))
	}
	all = true
	err = b.eachCopy(original, func(key string) error {
		if all = b.copyBytes < maxCopyBytes; !all {
			return errEnough
		}
		found, err := b.record(rules.Name{Namespace: op.Namespace, Key: key})
		b.copyBytes += max(footprint(&found), minCopyCost)
		if err != nil || originalOf(&found) != original.Key { // This entry may have changed it.
			return err
		}
		return redact(key)
	})
	if err != nil || !all {
		return false, err
	}
	return true, redact(original.Key)
}

// eachCopy calls use with each key that is a copy of the original, or was one earlier in this entry,
// until that returns [errEnough]. Pebble must have all the earlier entries.
func (b *buffer) eachCopy(original rules.Name, use func(key string) error) error {
	prefix := copiesOf(nil, original)
	err := b.stored.each(prefix, append(slices.Clone(prefix), 0xff), func(key, _ []byte) error { return use(string(key[len(prefix):])) })
	for _, c := range b.copies {
		if err == nil && c.original == original {
			err = use(c.key)
		}
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// copy updates the index of copies. Its sets and deletes of a key alternate; see [writer.open].
func (w *writer) copy(u update) {
	original := originalOf(u.to)
	if u.wasCopyOf != "" && u.wasCopyOf != original {
		w.check(w.batch.SingleDelete(copyKey(u.Name, u.wasCopyOf), nil))
	}
	if original != "" && original != u.wasCopyOf {
		w.check(w.batch.Set(copyKey(u.Name, original), nil, nil))
	}
}
