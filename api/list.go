package api

import (
	"context"
	"time"
)

// List selects records. Its filters combine, and a zero one selects all.
type List struct {
	Namespace     string // the default is DefaultNamespace
	AllNamespaces bool   // in place of Namespace
	State         State
	Prefix        string        // of the key
	OlderThan     time.Duration // since the record's InDoubtSince, or else its UpdatedAt
	Cursor        string        // the Next of the page before
	Limit         int           // the default is DefaultListLimit
}

// Page is a part of a listing.
type Page struct {
	// Records are in byte order of namespace and key, without results.
	Records []Record

	// Next is the cursor for the rest, and empty at the end. One page examines
	// a bounded number of records, so it may be short, or empty, before the end.
	Next string

	// Now is when the page was true, by the store's clock. Measure ages against it.
	Now time.Time
}

// List returns one page of records. Listing pending or in-doubt records costs
// by the number of open records, not by the size of the store. Each page is
// read at one instant; a listing as a whole is not.
func (s *Store) List(ctx context.Context, list List) (Page, error) {
	list, invalid := list.prepare()
	if invalid != nil {
		return Page{}, invalid
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return s.backend.List(ctx, list)
}
