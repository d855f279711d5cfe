package api

import (
	"context"
	"time"
)

// List selects the records that match all of its filters. A filter that is left out matches every
// record.
type List struct {
	Namespace     string // the default is DefaultNamespace
	AllNamespaces bool   // list every namespace; leave Namespace out
	State         State
	Prefix        string        // what the key starts with
	OlderThan     time.Duration // measured from InDoubtSince if the record has it, or else UpdatedAt
	Cursor        string        // the previous page's Next
	Limit         int           // the default is DefaultListLimit
}

// Page is a part of a listing.
type Page struct {
	// Records are in byte order of namespace and key, without results.
	Records []Record

	// Next is the cursor for the next page, and is empty on the last. The store examines a bounded
	// number of records for each page, so a page that is not the last may be short or empty.
	Next string

	// Now is when the page was true, by the store's clock. Measure ages against it.
	Now time.Time
}

// List returns one page of records. Pending and in-doubt records have an index, so listing them is
// quick however large the store is. Each page is read at one instant, but records may change
// between pages.
func (s *Store) List(ctx context.Context, list List) (Page, error) {
	list, invalid := list.prepare()
	if invalid != nil {
		return Page{}, invalid
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return s.list(ctx, list)
}
