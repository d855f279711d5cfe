package state

import (
	"cmp"
	"errors"
	"slices"

	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

// The sweep deletes expired records, oldest first, as many as an entry orders. No answer depends on
// it, because a record counts as absent from its expiry on.
//
// Which records an entry deletes depends on the state alone. How much of that state is still in the
// buffer, and how far the scout has come (scout.go), change only what the sweep costs.

// maxSweepBytes ends an entry's sweep early when records are large. Like the rules, it decides what
// every replica stores, so it can change only with their version.
const maxSweepBytes = 8 << 20

// place is a position in the expiry index. With no name, it comes before every record of its expiry.
type place struct {
	expiry clock.Time
	rules.Name
}

func (p place) compare(q place) int {
	return cmp.Or(cmp.Compare(p.expiry, q.expiry), compareNames(p.Name, q.Name))
}

// expired is what the sweep needs to know of a record.
type expired struct {
	place
	bytes     int
	step      string // empty if there is none, or if it is known to lead to another key
	holdsStep bool   // set if the step is known to lead to this key
	copy      string // its key in the index of copies, if it has one
}

func (e expired) stepName() rules.Name { return rules.Name{Namespace: e.Namespace, Key: e.step} }

// stretch is a run of expired records that are neighbours in the expiry index.
type stretch struct {
	records []expired
	bytes   int
	next    place // of the record that follows them; its expiry is clock.Never if there is none
}

// add appends a record, unless the stretch has reached a limit. That record is then the next.
func (s *stretch) add(e expired, maxRecords, maxBytes int) bool {
	if len(s.records) == maxRecords || s.bytes >= maxBytes {
		s.next = e.place
		return false
	}
	s.records, s.bytes = append(s.records, e), s.bytes+e.bytes
	return true
}

// end returns where the next stretch starts, given that this one was read at now. No record can
// appear before that place, because a new expiry is always in the future.
func (s *stretch) end(now clock.Time) place {
	if s.next.expiry > now {
		return place{expiry: now + 1}
	}
	return s.next
}

// readStretch reads from Pebble the records at or after a place that have expired by now. It calls
// pace for each.
func readStretch(r *reader, from place, now clock.Time, maxRecords, maxBytes int, pace func() error) (_ *stretch, err error) {
	index, err := r.scan(appendExpiryKey(nil, from.expiry, from.Name), expirySpace.end())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, index.Close()) }()

	var stored StoredRecord
	s := &stretch{next: place{expiry: clock.Never}}
	for index.First(); index.Valid(); index.Next() {
		expiry, name := parseExpiryKey(index.Key())
		if expiry > now {
			s.next = place{expiry, name}
			break
		}
		record, err := stored.decode(name, index.Value())
		if err := cmp.Or(err, pace()); err != nil {
			return nil, err
		}
		if !s.add(expired{place: place{expiry, name}, bytes: footprint(&record), step: record.Step, copy: copyKeyOf(&record)}, maxRecords, maxBytes) {
			break
		}
	}
	return s, nil
}

// findExpired returns the records that an entry's sweep deletes, or nil if it orders none.
//
// Unless the scout has the records, it reads them in Pebble, which lacks the latest changes. To
// write those would cost more than a small sweep does, so it writes them only if they matter: if a
// record that Pebble lacks has expired already, or if one that it finds there has been replaced.
func (m *Machine) findExpired(entry *Entry) (*stretch, error) {
	if entry.Sweep == 0 {
		return nil, nil
	}
	if found := m.buffer.surveyed(entry.Sweep); found != nil {
		return found, nil
	}
	now := max(m.buffer.Clock, entry.Stamp)
	if m.buffer.unwrittenExpiry() > now {
		if found, err := m.readExpired(now, entry.Sweep); !errors.Is(err, errCorruptIndex) {
			return found, err
		}
	}
	if err := m.write(); err != nil {
		return nil, err
	}
	return m.readExpired(now, entry.Sweep)
}

// readExpired reads the next stretch to sweep, and verifies it against the records' names.
func (m *Machine) readExpired(now clock.Time, limit int) (_ *stretch, err error) {
	b := m.buffer
	stored, err := newReader(m.db.DB)
	stored.progress = &m.applying
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stored.close()) }()
	found, err := readStretch(stored, b.sweepFrom, now, limit, maxSweepBytes, func() error { m.applying.Note(); return nil })
	if err != nil {
		return nil, err
	}
	places := found.places()
	if found.next.expiry <= now { // That record stays, but its expiry goes into the state, as sweptTo.
		places = append(places, &found.next)
	}
	sortByName(places)
	return found, stored.inParallel(len(places), func(r *reader, i int) error {
		if named := b.recent(places[i].Name); named != nil {
			return places[i].check(named)
		}
		return places[i].checkStub(r)
	})
}

func (s *stretch) places() []*place {
	places := make([]*place, len(s.records), len(s.records)+1)
	for i := range places {
		places[i] = &s.records[i].place
	}
	return places
}

// sortByName puts places in the order in which neighbouring reads of stubs share disk blocks.
func sortByName(places []*place) {
	slices.SortFunc(places, func(a, b *place) int { return compareNames(a.Name, b.Name) })
}

// check verifies that what is stored under a record's name still points at its place. If the index
// were wrong, the sweep would delete a live record, and its side effect could run again.
func (p *place) check(named *rules.Record) error {
	if !named.Settled() || named.Deadline != p.expiry {
		return errCorruptIndex
	}
	return nil
}

func (p *place) checkStub(r *reader) error {
	stub, err := r.stub(p.Name)
	return cmp.Or(err, p.check(&stub))
}

// sweep deletes what [Machine.findExpired] has found for the entry that is being applied.
func (b *buffer) sweep(found *stretch) error {
	if found == nil {
		return nil
	}
	b.NextExpiry = min(found.next.expiry, b.unwrittenExpiry())
	b.sweptTo, b.sweepFrom = min(b.NextExpiry, b.Clock), found.end(b.Clock)
	b.swept, b.deletions = b.swept+found.bytes, b.deletions+len(found.records)
	for _, e := range found.records {
		old := change{Name: e.Name, wasExpiry: e.expiry, wasBytes: e.bytes, wasCopy: e.copy}
		if err := b.put(old, new(rules.Absent(e.Name))); err != nil {
			return err
		}
		if e.holdsStep {
			b.setStep(e.stepName(), "")
		} else if err := b.leaveStep(e.stepName(), e.Key); err != nil {
			return err
		}
	}
	return nil
}

// nextExpiry returns the earliest expiry at or after from.
func nextExpiry(r *reader, from clock.Time) (clock.Time, error) {
	index, err := r.scan(appendExpiryPrefix(nil, from), expirySpace.end())
	if err != nil {
		return 0, err
	}
	expiry := clock.Never
	if index.First() {
		expiry, _ = parseExpiryKey(index.Key())
	}
	return expiry, index.Close()
}
