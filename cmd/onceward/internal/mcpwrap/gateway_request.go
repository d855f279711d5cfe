package mcpwrap

import (
	"cmp"
	"errors"
	"maps"
	"mime"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/base/loopback"
	"github.com/onceward/onceward/internal/guard"
)

// metadataPath is where a client looks for the authorization server, with or without the
// endpoint's path after it (RFC 9728).
const metadataPath = "/.well-known/oauth-protected-resource"

func (g *gateway) path() string { return cmp.Or(g.Upstream.Path, "/") }

// check returns the status with which to refuse r, and the reason, or else zero. Only the endpoint
// and its metadata are served, because the server may also run calls on paths that we do not guard.
func (g *gateway) check(r *http.Request) (status int, why string) {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	host := (&url.URL{Host: r.Host}).Hostname()
	origins := r.Header["Origin"]
	metadata := r.URL.Path == metadataPath || r.URL.Path == metadataPath+g.path()
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	// A web page can reach a loopback port by making its own name resolve to it.
	case loopback.Address(local.String()) && !loopback.Host(host) && !containsFold(g.Hosts, host):
		return http.StatusForbidden, "this Host is not allowed; the operator can add it with --allow-host"
	case len(origins) > 0 && !containsFold(g.Origins, strings.Join(origins, ",")):
		return http.StatusForbidden, "this Origin is not allowed; the operator can add it with --allow-origin"
	case r.URL.Path != g.path() && !metadata || r.URL.RawQuery != "":
		return http.StatusNotFound, "only the path of the upstream's URL is served, with no query"
	case r.Method == http.MethodGet || r.Method == http.MethodOptions:
	case metadata || r.Method != http.MethodPost && r.Method != http.MethodDelete:
		return http.StatusMethodNotAllowed, "this method is not allowed"
	case r.Method == http.MethodPost && (kind != "application/json" || len(r.Header["Content-Encoding"]) > 0):
		return http.StatusUnsupportedMediaType, "the body must be application/json, with no Content-Encoding"
	}
	return 0, ""
}

func containsFold(list []string, text string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, text) })
}

// scopeOf returns the scope of r, or an error if it is made of something that a retry may not repeat.
func (g *gateway) scopeOf(r *http.Request) (string, error) {
	scope, err := g.Scope(r)
	if err == nil && scope != guard.SingleTenant && guard.WithoutCredentials(scope, r.Header) != scope {
		return "", errors.New("the header that should name an account holds a credential or a session's id, which a retry may not repeat")
	}
	return scope, err
}

var (
	isHopByHop = regexp.MustCompile(`(?i)^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|content-length)$`).MatchString

	// isWithheld matches the headers with which a caller could change how the server reads a request
	// or encodes its response, or could pass for a gateway. It matches "_" too, because CGI and WSGI
	// do not tell it from "-".
	isWithheld = regexp.MustCompile(`(?i)^(` + strings.ReplaceAll(
		`accept-encoding|content-.*|expect|forwarded|x-forwarded-.*|x-real-ip|x-(http-)?method(-override)?|x-(original|rewrite)-url`, "-", "[-_]") +
		`|mcp_.*|mcp-protocol_version|mcp-session_id)$`).MatchString
)

// endToEnd returns a copy of header without the fields that describe only one connection.
func endToEnd(header http.Header) http.Header {
	kept := header.Clone()
	for name := range strings.SplitSeq(strings.Join(header["Connection"], ","), ",") {
		kept.Del(strings.TrimSpace(name))
	}
	maps.DeleteFunc(kept, func(name string, _ []string) bool { return isHopByHop(name) })
	return kept
}

// outgoing returns the header with which to send r on. The server always sees the headers that made
// the scope, so that it acts for the account under which the call is recorded.
func (g *gateway) outgoing(r *http.Request) http.Header {
	out := &http.Request{Header: endToEnd(r.Header)}
	maps.DeleteFunc(out.Header, func(name string, _ []string) bool {
		return isWithheld(name) || containsFold(g.ScopeHeaders, strings.ReplaceAll(name, "_", "-"))
	})
	(&httputil.ProxyRequest{In: r, Out: out}).SetXForwarded()
	for name, lines := range r.Header {
		if containsFold(g.ScopeHeaders, name) {
			out.Header[name] = lines
		}
	}
	return out.Header
}
