// Package listing reads more records or events than fit in one page.
package listing

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
)

// EachPage calls use with each page, until it has read list.Limit records, or all of them if the
// limit is zero. It returns the cursor for the remaining records.
func EachPage(ctx context.Context, store *api.Store, list api.List, use func(api.Page) error) (string, error) {
	left := cmp.Or(list.Limit, math.MaxInt)
	for more := true; more && left > 0; more = list.Cursor != "" {
		list.Limit = min(left, api.MaxListLimit)
		page, err := store.List(ctx, list)
		if err == nil {
			err = use(page)
		}
		if err != nil {
			return "", err
		}
		list.Cursor, left = page.Next, left-len(page.Records)
	}
	return list.Cursor, nil
}

// followPoll is how often a reader that has had every event asks for more.
const followPoll = 200 * time.Millisecond

// EachEvent calls use with each page of events, even an empty one, and then moves query.After past it.
// It returns once it has had them all, unless it is to follow them until ctx ends.
func EachEvent(ctx context.Context, store *api.Store, query *api.Events, follow bool, use func(api.EventPage) error) error {
	for {
		page, err := store.Events(ctx, *query)
		if err == nil {
			err = use(page)
		}
		if err != nil {
			return err
		}
		if query.After = page.Next; len(page.Events) == cmp.Or(query.Limit, api.MaxListLimit) {
			continue
		}
		if !follow {
			return nil
		}
		backoff.Sleep(ctx, followPoll) // If ctx ends, the next call says so.
	}
}
