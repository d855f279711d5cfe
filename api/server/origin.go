package server

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

// checkOrigin keeps web pages out. The body is read as JSON under any content
// type, so without this any page could post to a store on the visitor's machine.
func checkOrigin(r *http.Request) error {
	origin := r.Header.Get("Origin")
	if origin == "" && r.Header.Get("Sec-Fetch-Site") == "" {
		return nil // The request is not from a browser.
	}
	asWrite := *r // CrossOriginProtection lets every GET pass, so we show it a POST.
	asWrite.Method = http.MethodPost
	if new(http.CrossOriginProtection).Check(&asWrite) != nil || origin != "" && rebound(r) {
		return fault.New(api.Forbidden, "a browser's cross-origin request is refused")
	}
	return nil
}

// rebound reports whether a request reached loopback under a public name, as it does in DNS
// rebinding: a page points its own name at loopback, and then counts as the same origin.
func rebound(r *http.Request) bool {
	local, ok := localAddr(r)
	if !ok || !local.IP.IsLoopback() {
		return false
	}
	host := strings.ToLower(strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), "."))
	_, err := netip.ParseAddr(host)
	// A health check over HTTP/1.0 may send no name, but a browser always does.
	return err != nil && host != "" && host != "localhost" && !strings.HasSuffix(host, ".localhost")
}
