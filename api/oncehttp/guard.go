package oncehttp

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/refusal"
)

// Guard is middleware that runs a handler once for each idempotency key.
type Guard struct {
	store *api.Store
	opts  Options
}

// New returns a guard that keeps its records in store. It does not close it.
func New(store *api.Store, opts Options) (*Guard, error) {
	if store == nil {
		return nil, errors.New("oncehttp: the store must not be nil")
	}
	opts, err := opts.prepared()
	if err != nil {
		return nil, fmt.Errorf("oncehttp: %w", err)
	}
	return &Guard{store, opts}, nil
}

// Wrap returns next, guarded.
//
// The context of a guarded request outlives its caller, so that a caller who
// times out leaves work that finishes, and gets its result on a retry. It ends
// after [Options.Timeout] or with the lease, and once.GrantFrom reads it.
//
// The response is held back until it is stored. So a handler cannot flush,
// hijack, or send trailers or a 1xx. Its cookies go to the first caller only.
func (g *Guard) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slices.Contains(g.opts.Methods, strings.ToUpper(r.Method)) {
			next.ServeHTTP(w, r)
			return
		}
		x := &exchange{Guard: g, w: w, r: r}
		switch refused := x.read(); {
		case refused != nil:
			x.refuse(*refused)
		case x.key == "" && x.step == "":
			next.ServeHTTP(w, x.unguarded())
		default:
			x.serve(next)
		}
	})
}

// exchange is one request to a guard, and its response.
type exchange struct {
	*Guard
	w http.ResponseWriter
	r *http.Request

	prefix    string // of the caller's keys and steps in the store
	key, step string // as the caller knows them
	body      []byte // nil until it is read

	written *recorder // the handler's response, if it ran in this call
}

func (x *exchange) refuse(r refusal.Refusal) { r.Write(x.w, x.opts.Dialect == Stripe) }

func refuse(code refusal.Code, format string, args ...any) *refusal.Refusal {
	return &refusal.Refusal{Code: code, Detail: fmt.Sprintf(format, args...)}
}
