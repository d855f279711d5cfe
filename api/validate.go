package api

import (
	"cmp"
	"time"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/base/traceparent"
)

// validator checks fields against the limits, and keeps the first error that it finds.
type validator struct{ err *Error }

func (v *validator) fail(code Code, format string, args ...any) {
	if v.err == nil {
		v.err = refuse(code, format, args...)
	}
}

func (v *validator) require(ok bool, detail string) {
	if !ok {
		v.fail(Invalid, "%s", detail)
	}
}

func (v *validator) size(field string, size, limit int) bool {
	if size > limit {
		v.fail(TooLarge, "%s: %d bytes is over the limit of %d", field, size, limit)
	}
	return size <= limit
}

// text checks free text, for which [Empty] may stand.
func (v *validator) text(field, s string, limit int) {
	if v.size(field, len(s), limit) && s != Empty && !utf8.ValidString(s) {
		v.fail(Invalid, "%s: not valid UTF-8; write binary data as hex or base64", field)
	}
}

// name checks text that identifies a record.
func (v *validator) name(field, s string, limit int) {
	if !v.size(field, len(s), limit) {
		return
	}
	if err := names.Check(s, limit); err != nil {
		v.fail(Invalid, "%s: %v", field, err)
	}
}

// actor checks who a write is from, after letting a server say that.
func (v *validator) actor(actor *string, by relay.Actor) {
	if by.Known {
		*actor = by.Name
	}
	v.name("actor", *actor, MaxActorBytes)
}

func (v *validator) note(note string) { v.text("note", note, MaxNoteBytes) }

func (v *validator) traceparent(text string) {
	v.require(text == "" || traceparent.Valid(text),
		"traceparent: must be 00-TRACE-SPAN-FLAGS, with 32, 16 and 2 lower-case hexadecimal digits, and neither id all zeros")
}

func (v *validator) attempt(attempt string) {
	v.require(attempt != Empty, "attempt: must not be empty")
	v.text("attempt", attempt, MaxAttemptBytes)
}

func (v *validator) namespace(namespace *string) {
	*namespace = cmp.Or(*namespace, DefaultNamespace)
	v.name("namespace", *namespace, MaxNamespaceBytes)
}

// givenNamespace checks a namespace that has no default, because a mistake there would do harm.
func (v *validator) givenNamespace(namespace string) {
	v.require(namespace != "", "namespace: required")
	v.name("namespace", namespace, MaxNamespaceBytes)
}

// count checks an optional number.
func (v *validator) count(field string, n *int64, limit int64) {
	if n != nil && (*n < 0 || *n > limit) {
		v.fail(Invalid, "%s: %d is out of range; it must be from 0, for no limit, to %d", field, *n, limit)
	}
}

func (v *validator) key(key string) {
	v.require(key != "", "key: required")
	v.name("key", key, MaxKeyBytes)
}

func (v *validator) keyOrStep(key, step string) {
	v.require(key != "" || step != "", "key: required, unless a step is given")
	v.require(key == "" || step == "", "key and step: give one, not both")
	v.name("key", key, MaxKeyBytes)
	v.name("step", step, MaxKeyBytes)
}

// holder checks the fields by which a holder names its grant.
func (v *validator) holder(namespace *string, key string, token Token) {
	v.namespace(namespace)
	v.key(key)
	v.require(token != 0, "token: required; it is in the record that the claim returned")
	v.token("token", token)
}

func (v *validator) token(field string, token Token) {
	if token > MaxToken {
		v.fail(Invalid, "%s: %d is not a token; the largest is %d", field, token, MaxToken)
	}
}

// duration checks a lease or TTL, after giving it its default.
func (v *validator) duration(field string, d *time.Duration, fallback, limit time.Duration) {
	*d = cmp.Or(*d, fallback)
	v.between(field, *d, MinDuration, limit)
	*d = d.Truncate(time.Microsecond)
}

func (v *validator) between(field string, d, low, high time.Duration) {
	if d < low || d > high {
		v.fail(Invalid, "%s: %s is out of range; it must be from %s to %s",
			field, duration.Format(d), duration.Format(low), duration.Format(high))
	}
}

func (v *validator) listable(state State) {
	switch state {
	case "", StatePending, StateInDoubt, StateCommitted, StateReleased, StateSealed:
	default:
		v.fail(Invalid, "state: %.40q is not one of pending, in_doubt, committed, released, sealed", state)
	}
}
