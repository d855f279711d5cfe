package oncehttp

import (
	"encoding/hex"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// op returns the once.Op for the request. It also sets x.sharedKey and x.redirectKey.
func (x *exchange) op() once.Op {
	o, header, tenant := &x.opts, x.r.Header, x.tenant()
	key, content := x.key, fingerprint.Digest{}
	if o.Webhook {
		key = x.deliveryKey()
	} else {
		content = fingerprint.Content(header.Get("Content-Type"), header.Get("Content-Encoding"), x.body)
	}
	request := fingerprint.Sequence(x.routeDigest(), fingerprint.Form(x.target.RawQuery), fingerprint.Bytes([]byte(tenant)), content)
	op := once.Op{
		Namespace: o.Namespace, Fingerprint: request.String() + tenant, Note: x.note(), Detach: true,
		Timeout: o.Timeout, Lease: o.Lease, TTL: o.TTL, Wait: o.Wait, Settle: o.Settle,
		// Cancelling healthy work because the store is slow would not undo its effect.
		Grace: o.Timeout,
	}
	if o.Reconcile != nil {
		op.Grace = guard.GraceBefore(o.Settle)
	}
	if x.key != "" {
		op.Key = x.keyPrefix + x.prefix + key
	}
	if x.sharedPrefix != "" {
		x.shareStep(&op, request)
	} else if x.step != "" {
		op.Step = x.prefix + x.step
	}
	if x.step != "" {
		x.redirectKey = "redirect:" + fingerprint.Sequence(fingerprint.Bytes([]byte(op.Step+"\n"+x.target.EscapedPath())), request).String()
	}
	return op
}

// sentURL returns the URL as it was sent, before any [http.StripPrefix] made two
// routes look alike.
func sentURL(r *http.Request) *url.URL {
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil {
		return sent
	}
	return r.URL
}

// routeDigest digests the method and the path. It ignores extra slashes, because a router may
// redirect the request to a path without them, and the caller then sends the same key there.
func (x *exchange) routeDigest() fingerprint.Digest {
	return fingerprint.Bytes([]byte(x.r.Method + " " + path.Clean(x.target.EscapedPath())))
}

// tenant returns a space and a digest of the parts of the request that select one of a service's
// tenants. The digest is appended to the fingerprint as a separate word, so that
// [exchange.stepHeld] can tell which tenant a record belongs to.
func (x *exchange) tenant() string {
	digest := fingerprint.Bytes([]byte(strings.Join(x.hostNames(), " ") +
		"\n" + strings.Join(x.r.Header["Stripe-Account"], ", ") + "\n" + strings.Join(x.r.Header["Stripe-Context"], ", ")))
	return " " + hex.EncodeToString(digest[:16])
}

var forwardedHost = regexp.MustCompile(`(?i)(?:^|[;,])\s*host="?([^;,"]+)`)

// hostNames returns the host names that the request was sent to. There is more than one if a
// gateway has changed Host, and put the original in X-Forwarded-Host or Forwarded.
func (x *exchange) hostNames() []string {
	names := []string{hostName(x.r.Host)}
	for _, line := range x.r.Header["X-Forwarded-Host"] {
		for host := range strings.SplitSeq(line, ",") {
			names = append(names, hostName(host))
		}
	}
	for _, line := range x.r.Header["Forwarded"] {
		for _, match := range forwardedHost.FindAllStringSubmatch(line, -1) {
			names = append(names, hostName(match[1]))
		}
	}
	return slices.Compact(slices.DeleteFunc(names, func(name string) bool { return name == "" }))
}

// hostName returns host without its port, or "" if it is an IP address or localhost. Ports and
// addresses select a server and not a tenant, and a retry may go to another server.
func hostName(host string) string {
	host = strings.TrimSpace(host)
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.ToLower(strings.Trim(host, "[]."))
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		return ""
	}
	return host
}
