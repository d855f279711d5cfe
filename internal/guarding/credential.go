package guarding

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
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

// IsCredential reports whether a header or a cookie looks like one that proves who the
// caller is, and so may be refreshed between a request and its retry.
func IsCredential(name, value string) bool {
	name = strings.ToLower(name)
	if strings.HasSuffix(name, "idempotency-key") {
		return false
	}
	inName := func(word string) bool { return strings.Contains(name, word) }
	return slices.ContainsFunc(secretWords, inName) || strings.HasSuffix(name, "sid") ||
		inName("auth") && !slices.ContainsFunc(accountWords, inName) ||
		slices.ContainsFunc(secretStarts, func(start string) bool { return strings.HasPrefix(value, start) })
}

// ScopeLine returns a header as it is written in a scope that is made of headers.
func ScopeLine(name, value string) string { return name + ": " + value + "\n" }

// WithoutCredentials returns what scope says besides the credentials in header.
func WithoutCredentials(scope string, header http.Header) string {
	for name, lines := range header {
		value := strings.Join(lines, ", ")
		if !IsCredential(name, value) {
			continue
		}
		if scope = strings.Replace(scope, ScopeLine(name, value), "", 1); scope == "" {
			break
		}
		// A function of the user's own may return the header, or only the secret in it.
		scope = withoutSecret(scope, header, value)
		if name != "Cookie" {
			scope = withoutSecret(scope, header, value[strings.LastIndexByte(value, ' ')+1:])
			continue
		}
		for _, cookie := range (&http.Request{Header: header}).Cookies() {
			if IsCredential(cookie.Name, cookie.Value) {
				scope = withoutSecret(scope, header, cookie.Value)
			}
		}
	}
	return scope
}

// withoutSecret takes secret, or its SHA-256, out of scope.
func withoutSecret(scope string, header http.Header, secret string) string {
	const unmistakable = 16 // A shorter secret could be part of an account's id by chance.
	sum := sha256.Sum256([]byte(secret))
	if before, _, hashed := strings.Cut(scope, hex.EncodeToString(sum[:unmistakable/2])); hashed {
		return before
	}
	before, last := strings.CutSuffix(scope, secret)
	ownWord := last && (before == "" || strings.ContainsAny(before[len(before)-1:], " :=/"))
	if secret == "" || !ownWord && (len(secret) < unmistakable || !strings.Contains(scope, secret)) || namesAccount(header, secret) {
		return scope
	}
	return strings.ReplaceAll(scope, secret, "")
}

// namesAccount reports whether the request also has text in a header that is no credential.
func namesAccount(header http.Header, text string) bool {
	for name, lines := range header {
		if slices.Contains(lines, text) && !IsCredential(name, text) {
			return true
		}
	}
	return false
}
