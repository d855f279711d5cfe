// Package scopes turns a guard's scope into the prefix of its keys and steps. The guards use that to
// keep callers apart, and the store to find all that is one caller's.
package scopes

import (
	"crypto/sha256"
	"encoding/hex"
	"net/textproto"
	"slices"
	"strings"
)

// Prefix returns the prefix of a scope's keys and steps. It is a hash, since a scope may be a secret.
func Prefix(scope string) string {
	sum := sha256.Sum256([]byte(scope))
	return hex.EncodeToString(sum[:16]) + "/"
}

// SingleTenant is the prefix of a guard that does not tell its callers apart.
const SingleTenant = "all/"

// Redirected goes before the prefix in the key of a request that has followed a redirect.
const Redirected = "redirected/"

// Line returns a header as it is written in a scope that is made of headers.
func Line(name, value string) string { return name + ": " + value + "\n" }

// PrefixesOf returns the prefixes of a scope as a person writes it. That is the text itself, and if
// each of its lines has a colon, also the scope that is made of those headers.
func PrefixesOf(text string) []string {
	var headers [][2]string
	for line := range strings.Lines(strings.TrimSpace(text)) {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return []string{Prefix(text)}
		}
		name, value = textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
		if name == "Host" {
			value = strings.ToLower(value)
		}
		headers = append(headers, [2]string{name, value})
	}
	slices.SortFunc(headers, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
	var scope strings.Builder
	for _, header := range headers {
		scope.WriteString(Line(header[0], header[1]))
	}
	return []string{Prefix(text), Prefix(scope.String())}
}
