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
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// Headers of a guarded exchange.
const (
	KeyHeader      = "Idempotency-Key"
	ReplayedHeader = "Idempotent-Replayed" // "true" on a stored response

	// WarningHeader is set to "fenced" or "unrecorded" on a handler's response that could not be
	// stored, and that a retry will therefore not get. On a response that was streamed, it is a
	// trailer.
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
	maxStepBytes = 900 // leaves room for the scope's prefix within the store's limit

	// MaxResponseBytes is the size of the largest response that is stored, counting its headers and
	// its encoding as JSON. A larger response still reaches the first caller in full, but a retry
	// is told that it was not kept.
	MaxResponseBytes = api.MaxResultBytes
)

// Dialect selects the statuses and headers of refusals, to suit a family of clients.
type Dialect string

// The dialects of a guard.
const (
	// IETF answers 409 while the original is running, and 422 for a key that
	// was used with another request.
	IETF Dialect = "ietf"

	// Stripe answers those two cases with 429 and 400, and sets Stripe-Should-Retry, so that
	// Stripe's SDKs retry only the refusals that are temporary.
	Stripe Dialect = "stripe"
)

// Outcome says what a guard did with a request. Ran is true if it called the handler, and InDoubt if
// that left the key in doubt. Replayed is true if an earlier request's outcome answered this one.
// Refusal is the code of a refusal, if that is why nothing ran.
type Outcome = guard.Outcome

// Options are the settings of a [Guard]. Namespace is required, and so is Scope except for a webhook.
type Options struct {
	// Scope tells callers apart, so that one never gets another's response.
	Scope Scope

	// Namespace holds the records, and names the service. It has no default, since
	// two services that shared one would replay each other's responses.
	Namespace string

	// Methods lists the methods whose requests need a key or a step. The default is POST and PATCH.
	// A request with any other unsafe method is guarded too, if it has a key.
	Methods []string

	// KeyHeader names the header that carries the key. The default is [KeyHeader].
	KeyHeader string

	// KeyJSON, if set, takes the key from the body and not from a header. It is a JSON pointer to a
	// string or a number, such as "/id". Only requests with one of Methods are then guarded.
	KeyJSON string

	// Webhook guards deliveries from a sender that picks their ids, and redelivers on anything but a
	// 2xx. Bodies are then not compared, and each path has ids of its own. The defaults become
	// [SingleTenant], [WebhookKeyHeader], [WebhookPolicy] and [DefaultWebhookTTL].
	Webhook bool

	// KeyOptional lets a request with neither key nor step through, unguarded.
	// By default it gets a 400.
	KeyOptional bool

	// Step, if set, returns the business step of a request, or "" if it has none. It is called only
	// for Methods, and may read the body. A request with a step needs no key, and a retry under a
	// fresh key is caught. If Step returns an error, the caller gets a 400 with the error's text.
	Step func(r *http.Request) (string, error)

	// Note, if set, returns a line for the note of the request's record, such as the id under which a
	// reconciler should look for the effect. It may read the body. Whoever may list the store can read
	// the line, and it is cut to 1 KiB.
	Note func(r *http.Request) string

	// Policy returns the verdict for a response's status, unless the handler has called [Report].
	// The default is [DefaultPolicy].
	Policy func(status int) Verdict

	// Reconcile, if set, is called in the handler's place when a retry finds its key in doubt. It
	// must find out what happened, and cause no effect itself.
	//
	// If the work was done, Reconcile writes the 2xx response to store. If the work failed for
	// good, it calls [Report] with [Final] and writes that response. If there is no trace of the
	// work, it reports [NotRun]; the handler then runs, provided that the last run has been silent
	// for Settle. Anything else leaves the key in doubt, and [NoteHeader] may say why.
	Reconcile func(w http.ResponseWriter, r *http.Request, record api.Record)

	// Dialect is [IETF] by default.
	Dialect Dialect

	// Timeout ends the handler's context, which does not end when the caller disconnects. The
	// default is [DefaultTimeout].
	Timeout time.Duration

	// These have the same meanings and defaults as in [once.Op].
	Lease, TTL, Wait, Settle time.Duration

	// MaxRequestBytes is the longest body of a guarded request, which is held in
	// memory. A longer one gets a 413. The default is [DefaultMaxRequestBytes].
	MaxRequestBytes int64

	// Observe, if set, is told the outcome of each request that is guarded or refused, for metrics.
	Observe func(Outcome)

	// Logger receives a warning for each key that is left in doubt, and for each failure of the
	// store. The default is [slog.Default].
	Logger *slog.Logger
}

// Check returns the error that [New] would return for o. It needs no store, so a program can check
// its settings before it opens one.
func (o Options) Check() error {
	_, err := o.withDefaults()
	return err
}

// withDefaults checks o, and returns it with its defaults filled in.
func (o Options) withDefaults() (_ Options, err error) {
	o.KeyHeader, o.KeyJSON = strings.TrimSpace(o.KeyHeader), strings.TrimSpace(o.KeyJSON)
	if o.KeyJSON != "" {
		if o.KeyHeader != "" {
			return o, errors.New("key header and key JSON: give one, not both")
		} else if err := jsonobject.CheckPointer(o.KeyJSON); err != nil {
			return o, fmt.Errorf("key JSON: %w", err)
		}
	}
	if o.Webhook {
		o = o.withWebhookDefaults()
	}
	o.KeyHeader = http.CanonicalHeaderKey(cmp.Or(o.KeyHeader, KeyHeader))
	if o.Observe == nil {
		o.Observe = func(Outcome) {}
	}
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

// methodsOf returns the methods to guard, in upper case. An unknown method is an error, because a
// misspelt one would match no request and silently guard nothing.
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
