package oncehttp

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/cors"
)

// Guard is middleware that runs a handler once for each idempotency key.
type Guard struct {
	store *api.Store
	opts  Options
}

// New returns a guard that keeps its records in store. The guard never closes the store.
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

// Wrap returns a handler that guards next.
//
// The context of a guarded request is not cancelled when the caller disconnects. The work therefore
// finishes even if the caller times out, and a retry gets its result. The context ends after
// [Options.Timeout], or if the key is taken over. Pass it to once.GrantFrom to read the grant.
//
// A response is held back until it is stored. If the handler flushes a 2xx, the response streams
// instead, and only its end is held back. A handler cannot hijack the connection, or send trailers
// or a 1xx. Its cookies go to the first caller only.
func (g *Guard) Wrap(next http.Handler) http.Handler {
	policy := new(cors.Policy)
	if service, ok := next.(cors.Service); ok {
		policy = service.CORS(nil)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.needsKey(r) && (guard.IsSafe(r.Method) || r.Header[g.opts.KeyHeader] == nil || g.opts.KeyJSON != "") {
			next.ServeHTTP(w, r)
			if cors.IsPreflight(r) {
				policy.Learn(r, w.Header())
			}
			return
		}
		x := &exchange{Guard: g, next: next, cors: policy, w: w, r: r, target: sentURL(r)}
		refused := x.read()
		if refused == nil && x.key == "" && x.step == "" {
			next.ServeHTTP(w, x.unguarded())
			return
		}
		ctx := r.Context()
		if !tracing.Active(ctx) { // Otherwise the program has decided what to make of the caller's trace.
			ctx = tracing.FromHeader(r.Header).Join(ctx)
		}
		ctx, span := tracing.StartRequest(ctx, g.opts.Namespace)
		defer func() {
			guard.Describe(span, x.outcome)
			span.End()
			g.opts.Observe(x.outcome)
		}()
		if refused != nil {
			x.refuse(refused)
		} else {
			x.serve(ctx)
		}
	})
}

// needsKey reports whether the method of r is one of [Options.Methods].
func (g *Guard) needsKey(r *http.Request) bool {
	return slices.Contains(g.opts.Methods, strings.ToUpper(r.Method))
}

// exchange is the state of one request to a guard, and of its response.
type exchange struct {
	*Guard
	next   http.Handler
	cors   *cors.Policy // what is known of next's CORS policy
	w      http.ResponseWriter
	r      *http.Request
	target *url.URL // the URL as the caller sent it

	prefix    string // starts the keys and steps of the caller's scope in the store
	keyPrefix string // [scopes.Redirected] if the caller has followed a slash redirect
	key, step string // without any prefix
	body      []byte // nil until it is read

	// These two are set only if the scope holds a credential, and are the same under every
	// credential. sharedPrefix starts the steps in the store, and sharedKey stands for this key and
	// request together. See credential.go.
	sharedPrefix, sharedKey string

	// redirectKey is where a slash redirect is stored for a request with a step. See redirect.go.
	redirectKey string

	// written is the handler's response, if the handler ran in this exchange and the caller is to
	// get what it wrote.
	written *recorder

	outcome Outcome
}

// allowOrigin adds CORS headers to a refusal or a replay, so that a web page can read it if the
// handler's CORS policy lets that page read the handler's own responses.
func (x *exchange) allowOrigin() {
	if service, ok := x.next.(cors.Service); ok {
		service.CORS(x.r)
	}
	x.cors.Allow(x.w.Header(), x.r)
}
