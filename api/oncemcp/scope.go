package oncemcp

import (
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/guard"
)

// Scope returns the account that a call belongs to. Keys and steps are private to a scope, so it
// must be the same on every retry.
//
// A call is refused if Scope returns an error or an empty string. It is also refused if the scope
// contains the request's credential or session id, because after a refresh a retry would have a new
// scope and would run again.
type Scope func(*mcp.CallToolRequest) (string, error)

// SingleTenant is the [Scope] of a server with one user, as on stdio.
func SingleTenant(*mcp.CallToolRequest) (string, error) { return guard.SingleTenant, nil }

// ScopeUser is a [Scope] that returns the UserID of the verified bearer token.
func ScopeUser(r *mcp.CallToolRequest) (string, error) {
	if r.Extra == nil || r.Extra.TokenInfo == nil {
		return "", errors.New("the request has no verified token")
	}
	return r.Extra.TokenInfo.UserID, nil
}

// of returns the scope of req, or an error if it is made of something that a retry may not repeat.
func (s Scope) of(req *mcp.CallToolRequest) (string, error) {
	scope, err := s(req)
	if user, _ := ScopeUser(req); err != nil || scope == user || scope == guard.SingleTenant || !onHTTP(req) {
		return scope, err
	}
	if guard.WithoutCredentials(scope, req.Extra.Header) != scope {
		return "", errors.New("the server's Scope is made of a credential, such as the Authorization header, or of a session's id, which a retry may not repeat; it must name an account, as ScopeUser does")
	}
	return scope, nil
}
