// Package listing reads more records than fit in one page, in the order of their names or their
// ages.
package listing

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

// maxSorted is the most records that [EachPageByAge] holds in memory.
const maxSorted = 100_000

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

// EachPageByAge is like [EachPage], but calls use once, with the oldest records first. The store
// cannot list in that order, so all matching records are read and sorted here, and there is no
// cursor.
func EachPageByAge(ctx context.Context, store *api.Store, list api.List, use func(api.Page) error) (string, error) {
	var all api.Page
	limit := cmp.Or(list.Limit, math.MaxInt)
	list.Limit = maxSorted + 1
	gather := func(page api.Page) error {
		all.Records, all.Now = append(all.Records, page.Records...), page.Now
		return nil
	}
	if _, err := EachPage(ctx, store, list, gather); err != nil {
		return "", err
	}
	if len(all.Records) > maxSorted {
		return "", fault.New(api.TooLarge, "--oldest-first sorts up to %d records; narrow the list with --older-than, --state or --namespace", maxSorted)
	}
	slices.SortStableFunc(all.Records, func(a, b api.Record) int { return AgeStart(a).Compare(AgeStart(b)) })
	all.Records = all.Records[:min(limit, len(all.Records))]
	return "", use(all)
}

// AgeStart returns the time from which a record's age counts. The store uses the same for
// --older-than.
func AgeStart(r api.Record) time.Time { return cmp.Or(r.InDoubtSince, r.UpdatedAt) }
