// Package listing reads more records than fit in one page.
package listing

import (
	"cmp"
	"context"
	"math"

	"github.com/onceward/onceward/api"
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
