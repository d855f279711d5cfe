package guard

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/base/scopes"
)

var (
	// A name belongs to a credential if one of its words ends in one of secretWords.
	secretWords = []string{
		"auth", "authorization", "authentication", "access", "cookie", "token", "key", "secret", "session", "sessionid", "sessid", "sid",
		"pass", "password", "credential", "credentials", "jwt", "assertion", "signature", "cert", "certificate", "ticket",
	}
	// The exception is a name whose last word is one of accountWords. It says who was
	// authenticated, as X-Auth-Request-User does.
	accountWords = []string{"user", "userid", "username", "sub", "subject", "email", "account", "tenant", "org", "customer"}
	// Whatever its name, a value is a credential if it starts with an authentication scheme, or as
	// a JSON Web Token does.
	secretPrefixes = []string{"Bearer ", "bearer ", "Basic ", "eyJ"}
)

// IsCredential reports whether a header or a cookie looks like one that proves who the
// caller is, and so may be refreshed between a request and its retry.
func IsCredential(name, value string) bool {
	name = strings.ToLower(name)
	if strings.HasSuffix(name, "idempotency-key") {
		return false
	}
	if slices.ContainsFunc(secretPrefixes, func(start string) bool { return strings.HasPrefix(value, start) }) {
		return true
	}
	name = strings.ReplaceAll(strings.ReplaceAll(name, "_", "-"), ".", "-")
	// X-User-Id and X-Account-Sid name an account, as X-User and X-Account do.
	subject := strings.TrimSuffix(strings.TrimSuffix(name, "-id"), "-sid")
	if slices.Contains(accountWords, subject[strings.LastIndexByte(subject, '-')+1:]) {
		return false
	}
	for word := range strings.SplitSeq(name, "-") {
		if slices.ContainsFunc(secretWords, func(secret string) bool { return strings.HasSuffix(word, secret) }) {
			return true
		}
	}
	return false
}

// WithoutCredentials returns scope with the credentials in header taken out, which leaves the part
// that survives a refresh. One secret may be in several headers, so the secrets are sorted, longest
// first, and the result does not depend on the order of the map.
func WithoutCredentials(scope string, header http.Header) string {
	var secrets []string
	for name, lines := range header {
		value := strings.Join(lines, ", ")
		if !IsCredential(name, value) {
			continue
		}
		scope = withoutLine(scope, scopes.Line(name, value))
		if scope == "" {
			return ""
		}
		// A user's scope function may return the whole value, or only the secret after its scheme.
		secrets = append(secrets, value)
		if name != "Cookie" {
			secrets = append(secrets, value[strings.LastIndexByte(value, ' ')+1:])
		}
	}
	for _, cookie := range (&http.Request{Header: header}).Cookies() {
		if IsCredential(cookie.Name, cookie.Value) {
			secrets = append(secrets, cookie.Value)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	for _, secret := range secrets {
		scope = withoutSecret(scope, header, secret)
	}
	return scope
}

// withoutLine removes line from scope where it is a whole line, and not the end of a longer one.
func withoutLine(scope, line string) string {
	if rest, first := strings.CutPrefix(scope, line); first {
		return rest
	}
	return strings.Replace(scope, "\n"+line, "\n", 1)
}

// withoutSecret removes secret from scope. If scope contains the first 16 hex digits of the secret's
// SHA-256, everything from there on is dropped. A short secret is removed only if it is the last
// word of scope, and a value that also names an account is not removed at all.
func withoutSecret(scope string, header http.Header, secret string) string {
	const longSecretBytes = 16 // A shorter secret could be part of an account's id by chance.
	sum := sha256.Sum256([]byte(secret))
	if before, _, hashed := strings.Cut(scope, hex.EncodeToString(sum[:8])); hashed {
		return before
	}
	before, last := strings.CutSuffix(scope, secret)
	ownWord := last && (before == "" || strings.ContainsAny(before[len(before)-1:], " :=/"))
	if secret != "" && (ownWord || len(secret) >= longSecretBytes && strings.Contains(scope, secret)) && !namesAccount(header, secret) {
		return strings.ReplaceAll(scope, secret, "")
	}
	return scope
}

// namesAccount reports whether text is also the value of a header that is not a credential. Such a
// value identifies an account, and must stay in the scope.
func namesAccount(header http.Header, text string) bool {
	for name, lines := range header {
		if slices.Contains(lines, text) && !IsCredential(name, text) {
			return true
		}
	}
	return false
}
