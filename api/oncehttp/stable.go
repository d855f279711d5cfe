package oncehttp

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

var (
	// A header or a cookie is a credential if its name has one of these words.
	secretWords = []string{
		"authorization", "cookie", "token", "key", "secret", "session", "password", "credential",
		"jwt", "assertion", "signature", "cert", "ticket",
	}
	// So it is if its name has "auth", unless it then says who was authenticated.
	accountWords = []string{"user", "account", "tenant", "email", "org", "customer", "subject", "client"}
	// A value shows that it is a credential by a scheme, or by the start of a JSON Web Token.
	secretStarts = []string{"Bearer ", "bearer ", "Basic ", "eyJ"}
)

func (x *exchange) isCredential(name, value string) bool {
	if name == x.opts.KeyHeader || slices.Contains(resendHeaders, name) {
		return false
	}
	name = strings.ToLower(name)
	inName := func(word string) bool { return strings.Contains(name, word) }
	return slices.ContainsFunc(secretWords, inName) || strings.HasSuffix(name, "sid") ||
		inName("auth") && !slices.ContainsFunc(accountWords, inName) ||
		slices.ContainsFunc(secretStarts, func(start string) bool { return strings.HasPrefix(value, start) })
}

// stablePart returns scope without what may be different on a retry: the request's
// credentials, and the port or address by which it reached a server.
func (x *exchange) stablePart(scope string) string {
	if strings.Contains(scope, "Host: ") {
		scope = strings.Replace(scope, scopeLine("Host", strings.ToLower(x.r.Host)), scopeLine("Host name", hostName(x.r.Host)), 1)
	}
	for name, lines := range x.r.Header {
		value := strings.Join(lines, ", ")
		if !x.isCredential(name, value) {
			continue
		}
		if scope = strings.Replace(scope, scopeLine(name, value), "", 1); scope == "" {
			break
		}
		// A function of the user's own may return the header, or only the secret in it.
		scope = x.withoutSecret(scope, value)
		if name != "Cookie" {
			scope = x.withoutSecret(scope, value[strings.LastIndexByte(value, ' ')+1:])
			continue
		}
		for _, cookie := range x.r.Cookies() {
			if x.isCredential(cookie.Name, cookie.Value) {
				scope = x.withoutSecret(scope, cookie.Value)
			}
		}
	}
	return scope
}

// withoutSecret takes secret, or its SHA-256, out of scope.
func (x *exchange) withoutSecret(scope, secret string) string {
	const unmistakable = 16 // A shorter secret could be part of an account's id by chance.
	sum := sha256.Sum256([]byte(secret))
	if before, _, hashed := strings.Cut(scope, hex.EncodeToString(sum[:unmistakable/2])); hashed {
		return before
	}
	before, last := strings.CutSuffix(scope, secret)
	ownWord := last && (before == "" || strings.ContainsAny(before[len(before)-1:], " :=/"))
	if secret == "" || !ownWord && (len(secret) < unmistakable || !strings.Contains(scope, secret)) || x.namesAccount(secret) {
		return scope
	}
	return strings.ReplaceAll(scope, secret, "")
}

// namesAccount reports whether the request also has text in a header that is no credential.
func (x *exchange) namesAccount(text string) bool {
	for name, lines := range x.r.Header {
		if slices.Contains(lines, text) && !x.isCredential(name, text) {
			return true
		}
	}
	return false
}
