package oncehttp

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/cors"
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
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("oncehttp: %w", err)
	}
	return &Guard{store, opts}, nil
}

// Wrap returns next, guarded.
//
// The context of a guarded request outlives its caller, so that a caller who
// times out leaves work that finishes, and gets its result on a retry. It ends
// after [Options.Timeout] or if the key is taken over, and once.GrantFrom reads it.
//
// A response is held back until it is stored. If the handler flushes a success, it
// streams instead, and only its end waits. A handler cannot hijack the connection,
// or send trailers or a 1xx. Its cookies go to the first caller only.
func (g *Guard) Wrap(next http.Handler) http.Handler {
	policy := new(cors.Policy)
	if service, ok := next.(cors.Service); ok {
		policy = service.CORS(nil)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.needsKey(r) && (guard.IsSafe(r.Method) || r.Header[g.opts.KeyHeader] == nil) {
			next.ServeHTTP(w, r)
			if cors.IsPreflight(r) {
				policy.Learn(r, w.Header())
			}
			return
		}
		x := &exchange{Guard: g, next: next, cors: policy, w: w, r: r, target: sentURL(r)}
		refused := x.read()
		switch {
		case refused != nil:
			x.refuse(refused)
		case x.key == "" && x.step == "":
			next.ServeHTTP(w, x.unguarded())
		default:
			x.serve()
		}
	})
}

func (g *Guard) needsKey(r *http.Request) bool {
	return slices.Contains(g.opts.Methods, strings.ToUpper(r.Method))
}

// exchange is one request to a guard, and its response.
type exchange struct {
	*Guard
	next   http.Handler
	cors   *cors.Policy // of next
	w      http.ResponseWriter
	r      *http.Request
	target *url.URL

	prefix    string // of the caller's keys and steps in the store
	keyPrefix string // comes before that in a key, after a redirect
	key, step string // as the caller knows them
	body      []byte // nil until it is read

	// These are set if the scope holds a credential. They are the same under every
	// credential: a prefix for steps, and a name for this key and request.
	sharedPrefix, sharedKey string

	redirectKey string // is set on a step; see [exchange.keepRedirect]

	written *recorder // the handler's response, if it ran in this call and the caller is to get it
}

// allowOrigin lets a web page read a response that the guard gives, if the
// handler's CORS policy would let it read the handler's own.
func (x *exchange) allowOrigin() {
	if service, ok := x.next.(cors.Service); ok {
		service.CORS(x.r)
	}
	x.cors.Allow(x.w.Header(), x.r)
}
