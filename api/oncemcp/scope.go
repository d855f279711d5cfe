package oncemcp

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/guarding"
)

// Scope says whose call this is. Keys and steps count within a scope, so it must name
// an account, which stays the same on every retry. A call is refused if its scope is
// empty or an error, or holds the request's credential or session id: once that was
// refreshed, a retry would have a new scope and would run again.
type Scope func(*mcp.CallToolRequest) (string, error)

// SingleTenant is the [Scope] of a server with one user, as on stdio.
func SingleTenant(*mcp.CallToolRequest) (string, error) { return guarding.SingleTenant, nil }

// ScopeUser is the [Scope] of the UserID that a bearer token was verified for.
func ScopeUser(r *mcp.CallToolRequest) (string, error) {
	if r.Extra == nil || r.Extra.TokenInfo == nil {
		return "", errors.New("the request has no verified token")
	}
	return r.Extra.TokenInfo.UserID, nil
}

// changingHeaders have values that can change between a call and its retry.
var changingHeaders = []string{"Authorization", "Proxy-Authorization", "Cookie", "X-Api-Key", "Api-Key", "X-Auth-Token", "X-Access-Token", "Mcp-Session-Id"}

// of returns the scope of req, if it is one that a retry will have too.
func (s Scope) of(req *mcp.CallToolRequest) (string, error) {
	scope, err := s(req)
	if user, _ := ScopeUser(req); err != nil || scope == user || scope == guarding.SingleTenant || !onHTTP(req) {
		return scope, err
	}
	for _, name := range changingHeaders {
		for _, value := range req.Extra.Header.Values(name) {
			if madeOf(scope, value) {
				return "", fmt.Errorf("the server's Scope is made of the %s header, which a retry may not repeat; it must name an account, as ScopeUser does", name)
			}
		}
	}
	return scope, nil
}

// madeOf reports whether scope holds a header's value or its last word, which is the
// token in "Bearer token", or is the SHA-256 of either.
func madeOf(scope, value string) bool {
	const shortest = 8 // A shorter word could be part of an account's name by chance.
	for _, secret := range []string{value, value[strings.LastIndexByte(value, ' ')+1:]} {
		sum := sha256.Sum256([]byte(secret))
		if scope == secret || len(secret) >= shortest && strings.Contains(scope, secret) || strings.Contains(scope, hex.EncodeToString(sum[:shortest])) {
			return true
		}
	}
	return false
}
