package state

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
)

// model is the contract on two maps. It shares no code with the rules and has
// no indexes: it finds a step's holder by looking at every record.
type model struct {
	index   uint64
	now     time.Time
	version int // the highest that any entry has had
	paused  bool

	lateEntry    bool // the entry is of version 1, and so has no traceparents, though the store has version 2
	justRestored bool // no entry has come since
	restoredAt   time.Time
	lastToken    api.Token
	records      map[name]record // the expired too, until they are swept
	lastGrant    map[name]string // for each step, the key last granted under it
	minted       map[keyless]string
}

// name is a key or a step, in its namespace.
type name struct{ namespace, id string }

// keyless is what a minted key is a hash of.
type keyless struct{ namespace, step, attempt string }

// record is a record with what answers do not show.
type record struct {
	api.Record
	attempt                      string
	takenOver, marked, stepFreed bool

	inherited   bool // the holder took over a doubt that began before its grant
	reconciling bool // the holder only asks, so its silence does not count
}

func (r record) name() name { return name{r.Namespace, r.Key} }

func (r record) is(states ...api.State) bool { return slices.Contains(states, r.State) }
func (r record) open() bool                  { return r.is(api.StatePending, api.StateInDoubt) }
func (r record) free() bool                  { return r.is(api.StateAbsent, api.StateReleased) }
func (r record) heldBy(token api.Token) bool { return r.open() && r.Token == token }

func newModel(minted map[keyless]string) *model {
	return &model{version: 1, records: map[name]record{}, lastGrant: map[name]string{}, minted: minted}
}

func (m *model) clone() *model {
	c := *m
	c.records, c.lastGrant = maps.Clone(m.records), maps.Clone(m.lastGrant)
	return &c
}

// begin starts an entry: it moves the clock, then sweeps the oldest expired.
func (m *model) begin(index uint64, stamp time.Time, sweep int) {
	m.index = index
	if stamp.After(m.now) {
		m.now = stamp
	}
	if m.justRestored {
		m.justRestored, m.restoredAt = false, m.now
	}
	expired := slices.DeleteFunc(m.stored(), func(r record) bool { return !m.expired(r) })
	slices.SortStableFunc(expired, func(a, b record) int { return a.ExpiresAt.Compare(b.ExpiresAt) })
	for _, r := range expired[:min(sweep, len(expired))] {
		delete(m.records, r.name())
	}
}

// stored returns the records as they were written, by namespace and key.
func (m *model) stored() []record {
	return slices.SortedFunc(maps.Values(m.records), func(a, b record) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Key, b.Key))
	})
}

func (m *model) expired(r record) bool { return !r.open() && !m.now.Before(r.ExpiresAt) }

// get returns a record as it is now.
func (m *model) get(namespace, key string) record {
	r, ok := m.records[name{namespace, key}]
	if !ok || m.expired(r) {
		return record{Record: api.Record{Namespace: namespace, Key: key, State: api.StateAbsent}}
	}
	if r.open() && !m.now.Before(r.LeaseUntil) {
		r.State = api.StateInDoubt
		r.InDoubtSince, r.QuietSince = cmp.Or(r.InDoubtSince, r.LeaseUntil), cmp.Or(r.QuietSince, r.LeaseUntil)
	}
	return r
}

// put writes r, and returns it as it is now.
func (m *model) put(r record) record {
	r.CreatedAt, r.UpdatedAt = cmp.Or(r.CreatedAt, m.now), m.now
	m.records[r.name()] = r
	return m.get(r.Namespace, r.Key)
}

func (m *model) lease(r record, until time.Time) record {
	r.State, r.LeaseUntil = api.StatePending, until
	return m.put(r)
}

func (m *model) settle(r record, state api.State, note string) record {
	r.State, r.Note = state, given(note, r.Note)
	r.LeaseUntil, r.ExpiresAt = time.Time{}, m.now.Add(r.TTL)
	r.InDoubtSince, r.QuietSince, r.inherited = time.Time{}, time.Time{}, false
	if source := m.get(r.Namespace, r.original()); m.version >= 2 && source.Redacted {
		r.Note, r.Result, r.Redacted = "", nil, true
	} else if m.version >= 2 && source.original() != "" {
		r.Note = source.Note
	}
	if state == api.StateSealed || state == api.StateCommitted && !r.marked {
		r.attempt = "" // so it is not barred if the record is reopened
	}
	return m.put(r)
}

// given returns the value of a text field, or fallback if it was left out.
func given(field, fallback string) string {
	if field == api.Empty {
		return ""
	}
	return cmp.Or(field, fallback)
}

// target returns the record that a claim or a release acts on.
func (m *model) target(namespace, key, step, attempt string) record {
	return m.get(namespace, cmp.Or(key, m.minted[keyless{namespace, step, attempt}]))
}

// unknownMinted reports whether the caller sent a minted key that has no record.
func unknownMinted(r record, sent string) bool {
	return r.is(api.StateAbsent) && strings.HasPrefix(sent, api.MintedPrefix)
}

// do executes a prepared operation.
func (m *model) do(op api.Op) api.Result {
	if claim, ok := op.(api.Claim); ok && m.paused && !claim.Reconcile && m.wouldGrant(claim) {
		return api.Result{Err: &api.Error{Code: api.Paused, Applied: api.AppliedNo, Detail: PausedReason}}
	}
	var outcome api.Outcome
	var r record
	switch op := op.(type) {
	case api.Claim:
		outcome, r = m.claim(op)
	case api.Mark:
		outcome, r = m.mark(op)
	case api.Commit:
		outcome, r = m.commit(op)
	case api.Renew:
		outcome, r = m.renew(op)
	case api.Abandon:
		outcome, r = m.abandon(op)
	case api.Release:
		outcome, r = m.release(op)
	case api.Seal:
		outcome, r = m.seal(op)
	case api.Reopen:
		outcome, r = m.reopen(op)
	case api.Redact:
		outcome, r = api.OK, m.redact(op)
	case api.Lookup:
		outcome, r = api.OK, m.lookup(op)
	}
	if outcome != api.OK && outcome != api.Replay && outcome != api.Claimed {
		r.Result = nil
	}
	return api.Result{Answer: api.Answer{Outcome: outcome, Record: m.published(r), Now: m.now}}
}

// shown returns a record as callers see it: no holder is silent from before a restore.
func (m *model) published(r record) api.Record {
	if !r.QuietSince.IsZero() && r.QuietSince.Before(m.restoredAt) {
		r.QuietSince = m.restoredAt
	}
	return r.Record
}

func (m *model) wouldGrant(op api.Claim) bool {
	trial := m.clone()
	trial.claim(op)
	return trial.lastToken != m.lastToken
}

// claim is the claim table, row for row.
func (m *model) claim(op api.Claim) (api.Outcome, record) {
	r := m.target(op.Namespace, op.Key, op.Step, op.Attempt)
	var kept record
	if op.Takeover != 0 {
		kept = r
	}
	next := record{attempt: op.Attempt, takenOver: op.Takeover != 0, Record: api.Record{
		Namespace: r.Namespace, Key: r.Key, CreatedAt: r.CreatedAt, Attempts: r.Attempts + 1,
		Fingerprint: given(op.Fingerprint, kept.Fingerprint), Step: cmp.Or(op.Step, kept.Step),
		Note: given(op.Note, kept.Note), TTL: cmp.Or(op.TTL, kept.TTL),
	}}
	if m.version >= 2 {
		next.Traceparent = op.Traceparent
	}
	holder, held := m.holder(op.Namespace, op.Step)

	switch {
	case r.is(api.StateSealed):
		return api.Sealed, r
	case unknownMinted(r, op.Key):
		return api.Expired, r
	case r.free() && (op.Takeover != 0 || r.attempt == op.Attempt):
		return api.Stale, r
	case r.free() && held:
		return api.StepHeld, holder
	case r.free():
		return api.Claimed, m.grant(next, op.Lease)
	case next.Fingerprint != r.Fingerprint || next.Step != r.Step:
		return api.Mismatch, r
	case r.is(api.StateCommitted):
		return api.Replay, r
	case r.is(api.StatePending) && r.attempt == op.Attempt:
		return api.Claimed, r
	case r.is(api.StatePending):
		return api.InProgress, r
	case op.Takeover == r.Token:
		if m.version >= 2 {
			next.InDoubtSince, next.inherited = r.InDoubtSince, true
		}
		if op.Reconcile {
			next.QuietSince, next.Traceparent, next.reconciling = r.QuietSince, r.Traceparent, true
		}
		return api.Claimed, m.grant(next, op.Lease)
	default:
		return api.InDoubt, r
	}
}

func (m *model) holder(namespace, step string) (record, bool) {
	for n := range m.records {
		r := m.get(n.namespace, n.id)
		holds := r.open() || r.is(api.StateCommitted) && !r.stepFreed
		if holds && step != "" && r.Namespace == namespace && r.Step == step {
			return r, true
		}
	}
	return record{}, false
}

func (m *model) grant(r record, lease time.Duration) record {
	m.lastToken = max(m.lastToken+1, api.Token(m.now.UnixMicro()))
	r.Token = m.lastToken
	if r.Step != "" {
		m.lastGrant[name{r.Namespace, r.Step}] = r.Key
	}
	return m.lease(r, m.now.Add(lease))
}

func (m *model) mark(op api.Mark) (api.Outcome, record) {
	before := m.get(op.Namespace, op.Key)
	outcome, r := m.claim(api.Claim{
		Namespace: op.Namespace, Key: op.Key, Fingerprint: op.Fingerprint, Step: op.Step,
		Lease: api.DefaultLease, TTL: op.TTL, Attempt: op.Attempt, Note: op.Note, Traceparent: op.Traceparent,
	})
	switch {
	case outcome == api.Claimed && before.free():
		r.Result, r.marked = op.Result, true
		return api.Claimed, m.settle(r, api.StateCommitted, "")
	case outcome == api.Claimed:
		return api.InProgress, r
	case outcome == api.Replay && r.marked && r.attempt == op.Attempt:
		return api.Claimed, r
	default:
		return outcome, r
	}
}

func (m *model) commit(op api.Commit) (api.Outcome, record) {
	switch r := m.get(op.Namespace, op.Key); {
	case r.heldBy(op.Token):
		r.Result, r.stepFreed = op.Result, op.FreeStep
		return api.OK, m.settle(r, api.StateCommitted, op.Note)
	case !r.is(api.StateCommitted) || r.Token != op.Token:
		return api.Stale, r
	case bytes.Equal(r.Result, op.Result) || r.Redacted:
		return api.OK, r
	default:
		return api.Mismatch, r
	}
}

func (m *model) renew(op api.Renew) (api.Outcome, record) {
	r := m.get(op.Namespace, op.Key)
	if !r.heldBy(op.Token) {
		return api.Stale, r
	}
	if !r.inherited {
		r.InDoubtSince = time.Time{}
	}
	if !r.reconciling {
		r.QuietSince = time.Time{}
	}
	return api.OK, m.lease(r, m.now.Add(op.Lease))
}

func (m *model) abandon(op api.Abandon) (api.Outcome, record) {
	r := m.get(op.Namespace, op.Key)
	if !r.heldBy(op.Token) {
		return api.Stale, r
	}
	r.Note = given(op.Note, r.Note)
	if !r.reconciling {
		r.QuietSince = m.now
	}
	if r.is(api.StateInDoubt) {
		return api.OK, m.lease(r, r.LeaseUntil)
	}
	return api.OK, m.lease(r, m.now)
}

func (m *model) release(op api.Release) (api.Outcome, record) {
	r := m.target(op.Namespace, op.Key, op.Step, op.Attempt)
	withdrawal := op.Attempt != ""
	mine := withdrawal && r.attempt == op.Attempt || !withdrawal && r.Token == op.Token
	switch {
	case withdrawal && r.is(api.StateAbsent) && !unknownMinted(r, op.Key):
		r.attempt, r.TTL = op.Attempt, 24*time.Hour
		return api.OK, m.settle(r, api.StateReleased, op.Note)
	case withdrawal && r.open() && r.takenOver:
		return api.Stale, r
	case mine && r.open():
		return api.OK, m.settle(r, api.StateReleased, op.Note)
	case mine && r.is(api.StateReleased):
		return api.OK, r
	default:
		return api.Stale, r
	}
}

func (m *model) seal(op api.Seal) (api.Outcome, record) {
	r := m.get(op.Namespace, op.Key)
	switch {
	case unknownMinted(r, op.Key):
		return api.Expired, r
	case r.is(api.StateCommitted):
		return api.Replay, r
	case r.is(api.StatePending) && r.Token != op.Token:
		return api.InProgress, r
	case r.is(api.StateInDoubt) && r.Token != op.Token:
		return api.InDoubt, r
	case r.is(api.StateSealed) && !m.now.Add(op.TTL).After(r.ExpiresAt):
		return api.OK, r
	case r.is(api.StateReleased):
		r.Token, r.Traceparent = 0, ""
	}
	r.TTL = op.TTL
	return api.OK, m.settle(r, api.StateSealed, op.Note)
}

func (m *model) reopen(op api.Reopen) (api.Outcome, record) {
	switch r := m.get(op.Namespace, op.Key); {
	case r.Token == op.Token && r.is(api.StateCommitted, api.StateSealed):
		r.Result, r.Redacted, r.Traceparent = nil, false, ""
		return api.OK, m.settle(r, api.StateReleased, op.Note)
	case r.Token == op.Token && r.is(api.StateReleased):
		return api.OK, r
	default:
		return api.Stale, r
	}
}

const copyOf = "the result of the key "

func (r record) original() string {
	if key, ok := strings.CutPrefix(r.Note, copyOf); ok && r.is(api.StateCommitted) {
		return key
	}
	return ""
}

func (m *model) redact(op api.Redact) record {
	named := m.records[name{op.Namespace, op.Key}]
	original := m.records[name{op.Namespace, named.original()}]
	same := original.is(api.StateCommitted) && !original.UpdatedAt.After(named.UpdatedAt) && bytes.Equal(original.Result, named.Result)
	for n, r := range m.records {
		sibling := named.original() != "" && r.original() == named.original() && (same || r.Fingerprint == named.Fingerprint)
		switch {
		case r.Namespace != op.Namespace:
		case r.Key != op.Key && r.original() != op.Key && !sibling && (!same || r.Key != original.Key):
		case m.expired(r):
			delete(m.records, n)
		default:
			r.Note, r.Result, r.Redacted = "", nil, r.is(api.StateCommitted)
			m.records[n] = r
		}
	}
	return m.get(op.Namespace, op.Key)
}

// age is what a listing's OlderThan is compared with.
func (m *model) age(r record) time.Duration {
	return m.now.Sub(cmp.Or(r.InDoubtSince, r.UpdatedAt))
}

func (m *model) lookup(op api.Lookup) record {
	if op.Key != "" {
		return m.get(op.Namespace, op.Key)
	}
	if r := m.get(op.Namespace, m.lastGrant[name{op.Namespace, op.Step}]); r.Step == op.Step {
		return r
	}
	return record{Record: api.Record{Namespace: op.Namespace, Step: op.Step, State: api.StateAbsent}}
}

// list returns the records of all of a listing's pages.
func (m *model) list(list api.List) (records []api.Record) {
	for _, r := range m.stored() {
		r = m.get(r.Namespace, r.Key)
		if !r.is(api.StateAbsent) &&
			(list.AllNamespaces || r.Namespace == list.Namespace) &&
			(list.State == "" || r.State == list.State) &&
			strings.HasPrefix(r.Key, list.Prefix) &&
			m.age(r) >= list.OlderThan {
			r.Result = nil
			records = append(records, m.published(r))
		}
	}
	return records
}
