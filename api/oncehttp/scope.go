package oncehttp

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/guard"
)

// Scope says whose request r is. Keys and steps count within a scope, and
// whoever shares one can read its responses by their keys. An error, or an empty
// scope, is a 400.
//
// Prefer an account's id, and check credentials in the Scope or before the guard,
// since a replay does not reach the handler. If the scope holds one of the request's
// credentials, a retry with a refreshed credential cannot be told from a stranger's
// request. So the same key and request, or the same step, is refused under any other.
type Scope func(r *http.Request) (string, error)

// SingleTenant is the [Scope] of a service whose callers all trust each other.
func SingleTenant(*http.Request) (string, error) { return guard.SingleTenant, nil }

// ScopeHeaders returns a [Scope] made of these headers, Host included. A request
// must have one of them at least.
func ScopeHeaders(names ...string) Scope {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = http.CanonicalHeaderKey(strings.TrimSpace(name))
	}
	slices.Sort(names) // listing them in another order must not forget every key
	names = slices.Compact(names)

	return func(r *http.Request) (string, error) {
		var scope strings.Builder
		for _, name := range names {
			value := strings.Join(r.Header[name], ", ")
			if name == "Host" {
				value = strings.ToLower(r.Host)
			}
			if value != "" {
				scope.WriteString(guard.ScopeLine(name, value))
			}
		}
		if scope.Len() == 0 {
			return "", fmt.Errorf("the request has no %s header", strings.Join(names, " or "))
		}
		return scope.String(), nil
	}
}

// readScope finds the prefixes of the caller's keys and steps.
func (x *exchange) readScope() error {
	scope, err := x.opts.Scope(x.unguarded())
	if err != nil {
		return err
	}
	x.prefix, err = guard.Prefix(scope)
	if err != nil {
		return err
	}
	if account := x.stablePart(scope); account != scope {
		x.sharedPrefix, err = guard.Prefix("any credential\n" + account)
	}
	return err
}

// stablePart returns scope without what may be different on a retry: the request's
// credentials, and the port or address by which it reached a server.
func (x *exchange) stablePart(scope string) string {
	if scope == guard.SingleTenant {
		return scope
	}
	if strings.Contains(scope, "Host: ") {
		scope = strings.Replace(scope, guard.ScopeLine("Host", strings.ToLower(x.r.Host)), guard.ScopeLine("Host name", hostName(x.r.Host)), 1)
	}
	return guard.WithoutCredentials(scope, x.r.Header)
}
