package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"strings"

	"github.com/onceward/onceward/internal/base/relay"
)

// prepare returns op as a backend needs it: valid, with its defaults filled
// in, and sharing no memory with the caller. Defaults are settled here, before
// the operation is logged, so that changing one cannot change a replay.
func (s *Store) prepare(ctx context.Context, op Op) (Op, *Error) {
	by := relay.ActorOf(ctx)
	switch op := op.(type) {
	case Commit:
		op.Result = s.keep(ctx, op.Result)
		return op.prepare(by)
	case Mark:
		op.Result = s.keep(ctx, op.Result)
		return op.prepare(by)
	case Claim, Lookup, Renew, Abandon, Release, Seal, Reopen, Redact:
		return op.prepare(by)
	default:
		return nil, refuse(Invalid, "op: %T is not an operation; pass one of this package's by value", op)
	}
}

func (c Claim) prepare(by relay.Actor) (Op, *Error) {
	var v validator
	v.actor(&c.Actor, by)
	v.namespace(&c.Namespace)
	v.require(c.Key != "" || c.Step != "", "key: required, unless a step is given")
	v.require(c.Key != "" || c.Takeover == 0, "key: required with takeover")
	v.require(!c.Reconcile || c.Takeover != 0, "takeover: required with reconcile")
	v.name("key", c.Key, MaxKeyBytes)
	v.name("step", c.Step, MaxKeyBytes)
	v.text("fingerprint", c.Fingerprint, MaxFingerprintBytes)
	v.attempt(c.Attempt)
	v.note(c.Note)
	v.traceparent(c.Traceparent)
	v.token("takeover", c.Takeover)
	v.duration("lease", &c.Lease, DefaultLease, MaxLease)
	if c.Takeover == 0 || c.TTL != 0 {
		v.duration("ttl", &c.TTL, DefaultTTL, MaxTTL)
	}
	if c.Attempt == "" {
		c.Attempt = newAttempt()
	}
	return c, v.err
}

func (c Commit) prepare(by relay.Actor) (Op, *Error) {
	var v validator
	v.actor(&c.Actor, by)
	v.holder(&c.Namespace, c.Key, c.Token)
	v.note(c.Note)
	v.size("result", len(c.Result), MaxResultBytes)
	return c, v.err
}

func (l Lookup) prepare(relay.Actor) (Op, *Error) {
	var v validator
	v.namespace(&l.Namespace)
	v.keyOrStep(l.Key, l.Step)
	v.between("wait", l.Wait, 0, MaxWait)
	return l, v.err
}

func (r Renew) prepare(by relay.Actor) (Op, *Error) {
	var v validator
	v.actor(&r.Actor, by)
	v.holder(&r.Namespace, r.Key, r.Token)
	v.duration("lease", &r.Lease, DefaultLease, MaxLease)
	return r, v.err
}

func (a Abandon) prepare(by relay.Actor) (Op, *Error) {
	var v validator
	v.actor(&a.Actor, by)
	v.holder(&a.Namespace, a.Key, a.Token)
	v.note(a.Note)
	return a, v.err
}

func (r Release) prepare(by relay.Actor) (Op, *Error) {
	var v validator
	v.actor(&r.Actor, by)
	v.namespace(&r.Namespace)
	v.keyOrStep(r.Key, r.Step)
	v.require(r.Token != 0 || r.Attempt != "", "token: required, unless an attempt is given")
	v.require(r.Token == 0 || r.Attempt == "", "token and attempt: give one, not both")
	v.require(r.Token == 0 || r.Step == "", "step: goes with attempt; a release by token needs the key")
	v.token("token", r.Token)
	v.attempt(r.Attempt)
	v.note(r.Note)
	return r, v.err
}

func (s Seal) prepare(by relay.Actor) (Op, *Error) {
	var v validator
	v.actor(&s.Actor, by)
	v.namespace(&s.Namespace)
	v.key(s.Key)
	v.token("token", s.Token)
	v.duration("ttl", &s.TTL, DefaultTTL, MaxTTL)
	v.note(s.Note)
	return s, v.err
}

func (m Mark) prepare(by relay.Actor) (Op, *Error) {
	var v validator
	v.actor(&m.Actor, by)
	v.namespace(&m.Namespace)
	v.key(m.Key)
	v.name("step", m.Step, MaxKeyBytes)
	v.text("fingerprint", m.Fingerprint, MaxFingerprintBytes)
	v.attempt(m.Attempt)
	v.note(m.Note)
	v.traceparent(m.Traceparent)
	v.duration("ttl", &m.TTL, DefaultTTL, MaxTTL)
	v.size("result", len(m.Result), MaxResultBytes)
	if m.Attempt == "" {
		m.Attempt = newAttempt()
	}
	return m, v.err
}

func (r Reopen) prepare(by relay.Actor) (Op, *Error) {
	var v validator
	v.actor(&r.Actor, by)
	v.namespace(&r.Namespace)
	v.key(r.Key)
	v.token("token", r.Token)
	v.require(r.Note != Empty && strings.TrimSpace(r.Note) != "", "note: required; say why the key may run again")
	v.note(r.Note)
	return r, v.err
}

func (r Redact) prepare(by relay.Actor) (Op, *Error) {
	var v validator
	v.actor(&r.Actor, by)
	v.namespace(&r.Namespace)
	v.key(r.Key)
	return r, v.err
}

func (l List) prepare() (List, *Error) {
	var v validator
	if l.AllNamespaces {
		v.require(l.Namespace == "", "namespace and all_namespaces: give one, not both")
	} else {
		v.namespace(&l.Namespace)
	}
	v.listable(l.State)
	v.name("prefix", l.Prefix, MaxKeyBytes)
	v.between("older_than", l.OlderThan, 0, MaxTTL)
	v.pageLimit(&l.Limit, DefaultListLimit)
	return l, v.err
}

// keep copies a result, because a call that timed out may still be applied after the caller has
// reused its buffer. A server reuses none, so its result is copied only if it would keep much spare
// memory alive. A result that is too large will be refused.
func (s *Store) keep(ctx context.Context, result []byte) []byte {
	snug := cap(result) <= len(result)+len(result)/2
	if len(result) > MaxResultBytes || snug && relay.IsRelayed(ctx) && !relay.IsIndirect(ctx, s) {
		return result
	}
	return bytes.Clone(result)
}

// newAttempt returns 128 random bits as text.
func newAttempt() string {
	var id [16]byte
	rand.Read(id[:])
	return base64.RawURLEncoding.EncodeToString(id[:])
}
