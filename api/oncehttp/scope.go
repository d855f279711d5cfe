package oncehttp

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/base/scopes"
	"github.com/onceward/onceward/internal/guard"
)

// Scope returns who the request r comes from. Each scope has its own keys and steps, and callers
// who share a scope can read each other's responses if they know the keys. If a Scope returns an
// error or "", the caller gets a 400.
//
// Prefer an account's id. Check credentials in the Scope or in front of the guard, since a replay
// does not reach the handler.
//
// If the scope holds one of the request's credentials, the guard cannot tell a retry with a
// refreshed credential from a stranger's request. Under any other credential it therefore refuses
// the same key with the same request, and also the same step.
type Scope func(r *http.Request) (string, error)

// SingleTenant is the [Scope] of a service whose callers all trust each other.
func SingleTenant(*http.Request) (string, error) { return guard.SingleTenant, nil }

// ScopeHeaders returns a [Scope] that is made of the named headers, one of which may be Host. A
// request must have at least one of them.
func ScopeHeaders(names ...string) Scope {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = http.CanonicalHeaderKey(strings.TrimSpace(name))
	}
	slices.Sort(names) // Otherwise reordering the names would change every scope, and lose its keys.
	names = slices.Compact(names)

	return func(r *http.Request) (string, error) {
		var scope strings.Builder
		for _, name := range names {
			value := strings.Join(r.Header[name], ", ")
			if name == "Host" {
				value = strings.ToLower(r.Host)
			}
			if value != "" {
				scope.WriteString(scopes.Line(name, value))
			}
		}
		if scope.Len() == 0 {
			return "", fmt.Errorf("the request has no %s header", strings.Join(names, " or "))
		}
		return scope.String(), nil
	}
}

// readScope sets x.prefix, and also x.sharedPrefix if part of the scope may change on a retry.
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

// stablePart returns scope without the parts that may change on a retry: the request's credentials,
// and the port or address by which it reached a server.
func (x *exchange) stablePart(scope string) string {
	if scope == guard.SingleTenant {
		return scope
	}
	if strings.Contains(scope, "Host: ") {
		scope = strings.Replace(scope, scopes.Line("Host", strings.ToLower(x.r.Host)), scopes.Line("Host name", hostName(x.r.Host)), 1)
	}
	return guard.WithoutCredentials(scope, x.r.Header)
}
