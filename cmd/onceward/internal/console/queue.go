package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/listing"
)

const (
	pageSize   = 100
	maxOrdered = 250_000

	// An order is used for this many times as long as it took to make. So a short queue is read for every
	// page, and a long one keeps the store busy for only a small part of the time.
	orderLifetime = 30
)

var errEnough = errors.New("enough")

type queue struct {
	Records     []api.Record
	Now         time.Time // by the store's clock
	First, Last int       // the places of the records in the order, from 1
	Total       int
	Cut         bool      // More keys match than have been put in order.
	Ordered     time.Time // A key that has fallen into doubt since then is not counted.
	Older, Next string    // links
}

func (c *console) queue(r *http.Request, s *snapshot) (any, error) {
	filter := api.List{Namespace: field(r, "namespace"), Prefix: field(r, "prefix"), State: api.StateInDoubt}
	if text := field(r, "older"); text != "" {
		var err error
		if filter.OlderThan, err = duration.Parse(text); err != nil {
			return nil, fault.Invalid("older than: write a duration, such as 30s, 10m, 2h or 1d")
		}
	}
	if err := c.checkNamespace(r.Context(), filter.Namespace); err != nil {
		return nil, err
	}
	number, _ := strconv.Atoi(r.Form.Get("page")) // Anything else is the first page.
	q, err := c.order.page(r.Context(), c.store, filter, s.permitted(filter.Namespace), max(number-1, 0))
	linkTo := func(place int) string {
		r.Form.Set("page", strconv.Itoa((place-1)/pageSize+1))
		return "doubt?" + r.Form.Encode()
	}
	if q.First > 1 {
		q.Older = linkTo(q.First - 1)
	}
	if q.First+pageSize <= q.Total {
		q.Next = linkTo(q.First + pageSize)
	}
	return q, err
}

// order keeps the names of the keys in doubt, oldest first, because the store lists them only by name. The
// records of a page are always read afresh.
type order struct {
	mu          sync.Mutex
	filter      api.List
	keys        []doubt
	cut         bool
	made, until time.Time
}

type doubt struct {
	namespace, key string
	since          int64
}

func (o *order) page(ctx context.Context, store *api.Store, filter api.List, namespaces []string, number int) (q queue, _ error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	// Settled keys are dropped as they are met. If many pages of them are met, it is quicker to start again.
	const startAgain = 5
	for try := 0; ; try++ {
		if try == startAgain || try == 0 && (filter != o.filter || time.Now().After(o.until)) {
			if err := o.make(ctx, store, filter, namespaces); err != nil {
				return q, err
			}
		}
		from := min(number, max(len(o.keys)-1, 0)/pageSize) * pageSize
		keys := o.keys[from:min(from+pageSize, len(o.keys))]
		var lookups []api.Op
		for _, d := range keys {
			lookups = append(lookups, api.Lookup{Namespace: d.namespace, Key: d.key})
		}
		found, err := store.Batch(ctx, lookups...)
		if err != nil {
			return q, err
		}
		q = queue{First: from + 1, Cut: o.cut, Ordered: o.made}
		var kept []doubt
		for i, f := range found {
			if f.Err != nil && f.Err.Code != api.TooLarge { // Only the results of settled keys can overfill a reply.
				return q, f.Err
			} else if f.Record.State == api.StateInDoubt {
				kept, q.Records, q.Now = append(kept, keys[i]), append(q.Records, f.Record), f.Now
			}
		}
		o.keys = slices.Replace(o.keys, from, from+len(keys), kept...)
		if q.Last, q.Total = from+len(kept), len(o.keys); len(kept) == len(keys) || try == startAgain {
			return q, nil
		}
	}
}

func (o *order) make(ctx context.Context, store *api.Store, filter api.List, namespaces []string) error {
	began := time.Now()
	var keys []doubt
	for _, list := range listsOf(filter, namespaces) {
		_, err := listing.EachPage(ctx, store, list, func(page api.Page) error {
			for _, r := range page.Records {
				keys = append(keys, doubt{r.Namespace, r.Key, r.InDoubtSince.UnixMicro()})
			}
			if len(keys) >= maxOrdered {
				return errEnough
			}
			return nil
		})
		if errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return err
		}
	}
	slices.SortStableFunc(keys, func(a, b doubt) int { return cmp.Compare(a.since, b.since) })
	o.filter, o.keys, o.cut, o.made, o.until = filter, keys, len(keys) >= maxOrdered, began, time.Time{}
	if len(keys) > api.MaxListLimit {
		o.until = time.Now().Add(orderLifetime * time.Since(began))
	}
	return nil
}

// listsOf returns the listing for each of the namespaces, or for all if there are none.
func listsOf(list api.List, namespaces []string) (lists []api.List) {
	for _, list.Namespace = range namespaces {
		lists = append(lists, list)
	}
	if len(lists) == 0 {
		list.AllNamespaces = true
		return []api.List{list}
	}
	return lists
}
