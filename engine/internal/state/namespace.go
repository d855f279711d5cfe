package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

// Each namespace has a row, with its policy and the totals of what it holds. The totals change in the
// same Pebble batch as the records, so they are exact, and every replica applies a limit alike.

// row returns the row of a namespace for the entry that is being applied, which may change it.
func (b *buffer) row(namespace string) (row *StoredNamespace, err error) {
	if row = b.rows[namespace]; row != nil {
		return row, nil
	}
	if taken := b.takenRows[namespace]; taken != nil { // Pebble may not have it yet.
		row = proto.CloneOf(taken)
	} else if row, err = b.stored.row(namespace); err != nil {
		return nil, err
	}
	b.rows[namespace] = row
	b.bytes += len(namespace) + recordOverhead
	return row, nil
}

func (r *reader) row(namespace string) (*StoredNamespace, error) {
	value, _, err := r.get(r.byName, rowKey(namespace))
	if err != nil {
		return nil, err
	}
	return decodeRow(value)
}

func decodeRow(value []byte) (*StoredNamespace, error) {
	row := new(StoredNamespace)
	if err := row.UnmarshalVT(value); err != nil {
		return nil, fmt.Errorf("a stored namespace is corrupt: %w", err)
	}
	return row, nil
}

// rows stores the rows that have changed, and deletes those that say nothing.
func (w *writer) rows(rows map[string]*StoredNamespace) {
	for namespace, row := range rows {
		if row.SizeVT() == 0 {
			w.check(w.batch.Delete(rowKey(namespace), nil))
		} else {
			w.setMessage(rowKey(namespace), row)
		}
	}
}

// tally adds the version of a record that c describes to the totals. With a sign of -1, it removes it.
// It returns the change in bytes.
func (row *StoredNamespace) tally(c *change, sign int64) int64 {
	if c.wasBytes == 0 {
		return 0
	}
	row.Records += sign
	row.Bytes += sign * int64(c.wasBytes)
	if c.wasOpen {
		row.Open += sign
	}
	if c.wasOpen && c.wasLease == 0 {
		row.InDoubt += sign
	}
	return sign * int64(c.wasBytes)
}

// countAll makes the rows and the indexes of leases and copies, which version 1 lacks. It reads every
// record, so it takes about a second for each million. Pebble must have all the earlier entries.
func (b *buffer) countAll() error {
	var stored StoredRecord
	count := func(record rules.Record, err error) error {
		if err != nil {
			return err
		}
		b.stored.progress.Note()
		c := changeOf(record.Name, &record)
		if c.wasOpen || c.wasCopy != "" { // Writing it again gives it its place in the index.
			unindexed := c
			unindexed.wasLease, unindexed.wasCopy, record.Result = 0, "", slices.Clone(record.Result)
			err = b.put(unindexed, &record)
		}
		row, rowErr := b.row(record.Namespace)
		if rowErr == nil {
			b.totalBytes += row.tally(&c, 1)
		}
		return cmp.Or(err, rowErr)
	}
	err := b.stored.each(openSpace.start(), openSpace.end(), func(key, _ []byte) error {
		name, _ := parseName(key[1:])
		return count(b.stored.stub(name))
	})
	err = errors.Join(err, b.stored.each(expirySpace.start(), expirySpace.end(), func(key, value []byte) error {
		_, name := parseExpiryKey(key)
		return count(stored.decode(name, value))
	}))
	b.counted, b.ScrubDue = true, b.Clock.Add(scrubInterval)
	return err
}

func (row *StoredNamespace) keepHistory() time.Duration {
	return cmp.Or(micros(row.KeepHistory), api.DefaultKeepHistory)
}

func micros(count int64) time.Duration { return time.Duration(count) * time.Microsecond }

func (row *StoredNamespace) public(name string) api.Namespace {
	n := api.Namespace{
		Name: name, Records: row.Records, Open: row.Open, InDoubt: row.InDoubt, Bytes: row.Bytes, HistoryBytes: row.HistoryBytes,
		Policy: api.Policy{
			MaxBytes: row.MaxBytes, MaxTTL: micros(row.MaxTtl), MaxOpen: row.MaxOpen, Rate: row.Rate,
			History: api.HistoryExceptions, KeepHistory: row.keepHistory(),
		},
	}
	if row.KeepAll {
		n.History = api.HistoryAll
	}
	return n
}

// Namespaces reads one page, at the applied clock. A namespace that is asked for by name is always on it.
func (m *Machine) Namespaces(n api.Namespaces) (page api.NamespacePage, _ error) {
	page.Namespaces = []api.Namespace{}
	err := m.readWritten(func(r *reader, at meta) error {
		lapsed := map[string]int64{} // These are in doubt, though no entry has recorded that yet.
		err := r.eachLapsed(at.Clock, func(name rules.Name) error { lapsed[name.Namespace]++; return nil })
		add := func(name string, row *StoredNamespace) {
			row.InDoubt += lapsed[name]
			n, move := row.public(name), at.moves.of(name)
			n.Stage, n.Owner = stages[move.Stage], move.Owner
			page.Namespaces = append(page.Namespaces, n)
		}
		if n.Namespace != "" {
			row, rowErr := r.row(n.Namespace)
			if rowErr == nil {
				add(n.Namespace, row)
			}
			return cmp.Or(err, rowErr)
		}
		return cmp.Or(err, r.eachRow(n.Cursor, func(name string, row *StoredNamespace) error {
			switch {
			case row.public("") == new(StoredNamespace).public("") && at.moves.of(name).Namespace == "":
			case len(page.Namespaces) == n.Limit:
				page.Next = name
				return errEnough
			default:
				add(name, row)
			}
			return nil
		}))
	})
	return page, err
}

// eachRow calls use with the rows from that namespace on.
func (r *reader) eachRow(from string, use func(namespace string, row *StoredNamespace) error) error {
	return r.each(rowKey(from), rowSpace.end(), func(key, value []byte) error {
		row, err := decodeRow(value)
		if err != nil {
			return err
		}
		return use(string(key[1:]), row)
	})
}

// eachLapsed calls use with each record whose lease has ended by now, and whose history lacks that.
func (r *reader) eachLapsed(now clock.Time, use func(rules.Name) error) error {
	return r.each(leaseSpace.start(), leaseSpace.appendTime(nil, now+1), func(key, _ []byte) error {
		_, name := parseExpiryKey(key)
		return use(name)
	})
}
