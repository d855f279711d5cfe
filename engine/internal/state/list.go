package state

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/fault"
)

// maxListScanBytes ends a page, full or not, so that a filter that few records
// pass cannot hold a call for as long as it takes to read the whole store.
const (
	maxListScanBytes = 32 << 20
	readCost         = 4 << 10 // charged for each full record, which may need a disk block of its own
)

// List reads one page, at the applied clock.
func (m *Machine) List(list api.List) (page api.Page, err error) {
	in := recordSpace
	if list.State == api.StatePending || list.State == api.StateInDoubt {
		in = openSpace
	}
	from, to, err := listBounds(in, list)
	if err != nil {
		return page, err
	}
	err = m.readWritten(func(r *reader, at meta) error {
		names, err := r.scan(from, to)
		if err != nil {
			return err
		}
		page, err = fillPage(r, names, list, at.Clock)
		for i := range page.Records {
			at.adjustForRestore(&page.Records[i])
		}
		return errors.Join(err, names.Close())
	})
	if err == nil && !list.AllNamespaces { // Asking afterwards covers a hand-over during the read.
		if err := m.Serves(rules.Name{Namespace: list.Namespace, Key: list.Prefix}); err != nil {
			return api.Page{}, err
		}
	}
	return page, err
}

// listBounds returns the range of Pebble keys that is left to list. A cursor is the name of the
// next record, in base64.
func listBounds(in space, list api.List) (from, to []byte, err error) {
	from, to = in.start(), in.end()
	if !list.AllNamespaces {
		from = in.appendKey(nil, rules.Name{Namespace: list.Namespace, Key: list.Prefix})
		to = append(bytes.Clone(from), 0xff) // no UTF-8 holds this byte
	}
	if list.Cursor == "" {
		return from, to, nil
	}
	name, err := base64.RawURLEncoding.DecodeString(list.Cursor)
	cursor := append(in.start(), name...)
	if _, ok := parseName(name); err != nil || !ok || bytes.Compare(cursor, from) < 0 || bytes.Compare(cursor, to) >= 0 {
		return nil, nil, fault.Invalid("cursor: not the next of a page of this listing")
	}
	return cursor, to, nil
}

func fillPage(r *reader, names *pebble.Iterator, list api.List, now clock.Time) (api.Page, error) {
	page := api.Page{Now: now.UTC()}
	scanned := 0
	for names.First(); names.Valid(); names.Next() {
		record, err := stubAt(r, names)
		if err == nil && maySelect(list, record.At(now)) {
			record, err = r.fullRecord(record)
			scanned += readCost
		}
		if err != nil {
			return api.Page{}, err
		}
		scanned += footprint(&record)
		record = record.At(now)
		inDoubtSince, _ := record.Doubt()
		wanted := maySelect(list, record) && cmp.Or(inDoubtSince, record.UpdatedAt).Add(list.OlderThan) <= now
		if wanted && len(page.Records) == list.Limit || scanned > maxListScanBytes {
			page.Next = base64.RawURLEncoding.EncodeToString(names.Key()[1:])
			break
		}
		if wanted {
			page.Records = append(page.Records, record.Public())
		}
	}
	return page, nil
}

// stubAt returns the stub for the current key of names, which iterates over either the records or
// the index of open records.
func stubAt(r *reader, names *pebble.Iterator) (rules.Record, error) {
	name, _ := parseName(names.Key()[1:])
	if space(names.Key()[0]) != recordSpace {
		return r.stub(name)
	}
	value, err := names.ValueAndErr()
	if err != nil {
		return rules.Record{}, err
	}
	return decodeRecord(name, value)
}

// maySelect applies those filters of list that need only a stub, so that most records that fail
// them are never read in full.
func maySelect(list api.List, r rules.Record) bool {
	return r.State != api.StateAbsent && (list.State == "" || list.State == r.State) && strings.HasPrefix(r.Key, list.Prefix)
}
