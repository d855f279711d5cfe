package testkit

import (
	"context"

	"github.com/onceward/onceward/api"
)

// Interceptor stands between a caller and a store. Calling send passes the operations on to the
// store. An interceptor need not call it, and may return any results.
type Interceptor func(ops []api.Op, send func() ([]api.Result, error)) ([]api.Result, error)

// Intercept returns a store that passes each call's operations through between. Closing the
// returned store leaves the original open.
func Intercept(store *api.Store, between Interceptor) *api.Store {
	return api.NewStore(intercepted{store, between}, api.StoreOptions{})
}

type intercepted struct {
	*api.Store
	between Interceptor
}

func (i intercepted) Execute(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	return i.between(ops, func() ([]api.Result, error) {
		if len(ops) > 1 {
			return i.Batch(ctx, ops...)
		}
		answer, err := i.Do(ctx, ops[0])
		return []api.Result{{Answer: answer}}, err
	})
}

func (i intercepted) Identity() api.Identity { return i.Admin().Identity() }
func (i intercepted) Close() error           { return nil }

func (i intercepted) Status(ctx context.Context) (api.Status, error) { return i.Admin().Status(ctx) }
