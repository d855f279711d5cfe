package oncehttp

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// Headers of a guarded exchange.
const (
	KeyHeader      = "Idempotency-Key"
	ReplayedHeader = "Idempotent-Replayed" // "true" on a stored response

	// WarningHeader is "fenced" or "unrecorded" on a handler's response that
	// the store does not have, so that a retry will not get the same. On a
	// response that was streamed, it is a trailer.
	WarningHeader = "Onceward-Warning"
)

// Defaults for the fields that [Options] leaves out.
const (
	DefaultTimeout         = 5 * time.Minute
	DefaultMaxRequestBytes = 1 << 20
)

// Limits of a guarded exchange.
const (
	maxKeyBytes  = 255
	maxStepBytes = 900

	// MaxResponseBytes is the most that is kept of a response, counting its
	// headers and its encoding as JSON. A longer one reaches the first caller
	// whole, and a retry is told that it was not kept.
	MaxResponseBytes = api.MaxResultBytes
)

// Dialect is a family of clients, which decides the statuses of refusals.
type Dialect string

// The dialects of a guard.
const (
	// IETF answers 409 while the original is running, and 422 for a key that
	// was used with another request.
	IETF Dialect = "ietf"

	// Stripe answers those with 429 and 400, and sets Stripe-Should-Retry, so
	// that Stripe's SDKs retry just what is worth retrying.
	Stripe Dialect = "stripe"
)

// Options adjusts [New]. Scope and Namespace are required.
type Options struct {
	// Scope tells callers apart, so that one never gets another's response.
	Scope Scope

	// Namespace holds the records, and names the service. It has no default, since
	// two services that shared one would replay each other's responses.
	Namespace string

	// Methods are those that need a key or a step. The default is POST and PATCH.
	// A request with any other unsafe method is guarded too, if it has a key.
	Methods []string

	// KeyHeader carries the key. The default is [KeyHeader]; for a webhook,
	// name the header with its delivery's id.
	KeyHeader string

	// KeyOptional lets a request with neither key nor step through, unguarded.
	// By default it gets a 400.
	KeyOptional bool

	// Step, if set, names the business step of a request with one of Methods, or
	// returns "" if it has none. A request with a step needs no key, and a retry under
	// a fresh key is caught. It may read the body. An error is a 400, with its text.
	Step func(r *http.Request) (string, error)

	// Policy says what a status means. The default is [DefaultPolicy].
	Policy func(status int) Verdict

	// Reconcile, if set, answers in the handler's place when a retry finds its
	// key in doubt. It finds out what happened, and causes no effect itself.
	//
	// If the work was done, it writes the 2xx to store. If there is no trace of
	// it, it calls [Report] with [NotRun], and the handler runs, provided that
	// the key has been in doubt for Settle. It reports a failure for good as
	// [Final]. Anything else leaves the key in doubt.
	Reconcile func(w http.ResponseWriter, r *http.Request, record api.Record)

	// Dialect is [IETF] by default.
	Dialect Dialect

	// Timeout ends the handler's context, which the caller's leaving does not.
	// The default is [DefaultTimeout].
	Timeout time.Duration

	// These are as in once.Op, and have its defaults.
	Lease, TTL, Wait, Settle time.Duration

	// MaxRequestBytes is the longest body of a guarded request, which is held in
	// memory. A longer one gets a 413. The default is [DefaultMaxRequestBytes].
	MaxRequestBytes int64

	// Logger is told of keys left in doubt, and of the store's failures. The
	// default is [slog.Default].
	Logger *slog.Logger
}

// Check returns the fault that [New] would find in o, with no need of a store.
func (o Options) Check() error {
	_, err := o.withDefaults()
	return err
}

// prepared returns o checked, and with its defaults.
func (o Options) withDefaults() (_ Options, err error) {
	o.KeyHeader = http.CanonicalHeaderKey(cmp.Or(strings.TrimSpace(o.KeyHeader), KeyHeader))
	o.Dialect = cmp.Or(o.Dialect, IETF)
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	o.MaxRequestBytes = cmp.Or(o.MaxRequestBytes, DefaultMaxRequestBytes)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Policy == nil {
		o.Policy = DefaultPolicy
	}
	o.Methods, err = methodsOf(o.Methods)
	switch {
	case err != nil:
		return o, err
	case o.Scope == nil:
		return o, errors.New("scope: required; choose ScopeHeaders, SingleTenant, or a function of your own")
	case o.Namespace == "":
		return o, errors.New(`namespace: required, so that no two services share their responses; name this service, or give "http" to keep the records of a guard that had none`)
	case !httpapi.IsHeaderName(o.KeyHeader):
		return o, fmt.Errorf("key header: %q is not the name of a header", o.KeyHeader)
	case o.Dialect != IETF && o.Dialect != Stripe:
		return o, fmt.Errorf("dialect: %q is not %s or %s", o.Dialect, IETF, Stripe)
	case o.MaxRequestBytes < 0:
		return o, errors.New("max request bytes: must not be negative")
	}
	return o, guard.Check(once.Op{Namespace: o.Namespace, Lease: o.Lease, TTL: o.TTL, Wait: o.Wait, Timeout: o.Timeout, Settle: o.Settle})
}

// methodsOf returns the methods to guard. One that could match no request is an
// error, since it would leave every request unguarded.
func methodsOf(given []string) ([]string, error) {
	if len(given) == 0 {
		return []string{http.MethodPost, http.MethodPatch}, nil
	}
	methods := make([]string, len(given))
	for i, method := range given {
		methods[i] = strings.ToUpper(strings.TrimSpace(method))
		switch methods[i] {
		case http.MethodPost, http.MethodPatch, http.MethodPut, http.MethodDelete, http.MethodGet:
		default:
			return nil, fmt.Errorf("methods: %q is not POST, PATCH, PUT, DELETE or GET", method)
		}
	}
	return methods, nil
}
