package proxy

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/cors"
	"github.com/onceward/onceward/internal/guard/refusal"
)

// Headers that tell the service of its grant. If a caller sends them, the proxy removes them.
const (
	tokenHeader         = "Onceward-Token"
	downstreamKeyHeader = "Onceward-Downstream-Key"
)

const connectTimeout = 10 * time.Second

// forwarder sends requests upstream.
//
// It has two transports, as a workaround. Go's transport resends a request with an idempotency key
// when a reused connection breaks (Go 1.26.8, net/http/request.go:1543 and transport.go:847). It
// cannot tell a connection that was closed while idle from one whose server acted and then died.
// Every request that may have an effect therefore goes through fresh, which opens a new HTTP/1.1
// connection, and the transport never resends on a new one (transport.go:832). Other requests go
// through pooled.
type forwarder struct {
	Config
	proxy         httputil.ReverseProxy
	fresh, pooled *http.Transport
	cors          cors.Policy
}

func newForwarder(c Config) *forwarder {
	f := &forwarder{Config: c}
	f.pooled = &http.Transport{
		DialContext:         dial,
		TLSHandshakeTimeout: connectTimeout,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     time.Minute,
		Protocols:           new(http.Protocols),

		MaxResponseHeaderBytes: 64 << 10,
	}
	f.pooled.Protocols.SetHTTP1(true)
	f.fresh = f.pooled.Clone()
	f.fresh.DisableKeepAlives = true
	f.proxy = httputil.ReverseProxy{
		Rewrite: f.rewrite, Transport: f, ModifyResponse: f.rewriteLocation, ErrorHandler: f.handleError,
		ErrorLog: slog.NewLogLogger(c.Guard.Logger.Handler(), slog.LevelWarn),
	}
	return f
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return earlyAnswerConn{conn}, nil
}

// earlyAnswerConn hides the failure of a write, so that a read decides how the request ends.
//
// It is a workaround. A service may answer, say with a 401, and hang up before it has read an
// upload. Go's transport would then report the failed write, and drop the answer (Go 1.26.8,
// net/http/transport.go:2916).
type earlyAnswerConn struct{ net.Conn }

func (c earlyAnswerConn) Write(data []byte) (int, error) {
	// If the connection is broken, a read fails too, after it has returned what did arrive.
	_, _ = c.Conn.Write(data)
	return len(data), nil
}

// connectedKey is the context key of a flag that is set once the request has a connection.
type connectedKey struct{}

func (f *forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	connected := new(atomic.Bool)
	ctx := httptrace.WithClientTrace(context.WithValue(r.Context(), connectedKey{}, connected), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	f.proxy.ServeHTTP(w, r.WithContext(ctx))
}

func (f *forwarder) RoundTrip(r *http.Request) (*http.Response, error) {
	if _, guarded := once.GrantFrom(r.Context()); !guarded && guard.IsSafe(r.Method) {
		return f.pooled.RoundTrip(r)
	}
	return f.fresh.RoundTrip(r)
}

// rewrite prepares the outgoing request. It changes as little as it can, so that the service sees
// what it saw before the proxy was put in front of it.
func (f *forwarder) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy has dropped the parts that it cannot parse.
	r.SetURL(f.Upstream)
	if !f.RewriteHost {
		r.Out.Host = r.In.Host
	}
	maps.DeleteFunc(r.Out.Header, func(name string, _ []string) bool { return isGrantHeader(name) || isForwardedHeader(name) })
	if f.trusts("X-Forwarded-For") { // SetXForwarded appends the caller's address to it.
		r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
	}
	r.SetXForwarded()
	for name, lines := range r.In.Header {
		if name != "X-Forwarded-For" && isForwardedHeader(name) && f.trusts(name) {
			r.Out.Header[name] = lines
		}
	}
	if grant, guarded := once.GrantFrom(r.In.Context()); guarded {
		r.Out.Header.Set(tokenHeader, strconv.FormatUint(uint64(grant.Token), 10))
		r.Out.Header.Set(downstreamKeyHeader, grant.DownstreamKey())
		tracing.Outgoing(r.In.Context()).SetHeader(r.Out.Header)
	}
}

// A service trusts these headers to come from the proxy, so a caller must not be able to set them.
// The patterns match "_" too, because CGI and WSGI do not tell it from "-".
var (
	isForwardedHeader = regexp.MustCompile(`(?i)^(forwarded$|x[-_]forwarded([-_]|$)|x[-_]real[-_]ip$)`).MatchString
	isGrantHeader     = regexp.MustCompile(`(?i)^onceward[-_](token|downstream[-_]key)$`).MatchString
)

// trusts reports whether the named header comes from a gateway in front of the proxy, and may be
// passed on. A header that is used as the scope is trusted already.
func (f *forwarder) trusts(name string) bool {
	return f.TrustForwarded || slices.ContainsFunc(f.ScopeHeaders, func(scope string) bool { return strings.EqualFold(scope, name) })
}

// rewriteLocation turns a Location that names the service into a path on the proxy. A caller that
// followed the original would bypass the guard.
func (f *forwarder) rewriteLocation(resp *http.Response) error {
	to, _ := url.Parse(resp.Header.Get("Location"))
	if to == nil || to.Host == "" || !strings.EqualFold(to.Host, f.Upstream.Host) {
		return nil
	}
	if rest, ok := strings.CutPrefix(to.RequestURI(), strings.TrimSuffix(f.Upstream.EscapedPath(), "/")+"/"); ok {
		resp.Header.Set("Location", "/"+strings.TrimLeft(rest, `/\`)+(&url.URL{Fragment: to.Fragment}).String())
	}
	return nil
}

// handleError answers a request that got no response from the service. The key is released if no
// connection was made, and is otherwise left in doubt.
func (f *forwarder) handleError(w http.ResponseWriter, r *http.Request, err error) {
	_, guarded := once.GrantFrom(r.Context())
	if !guarded && r.Context().Err() != nil {
		return // The caller has left.
	}
	// The path is left out, since it may hold a secret.
	f.Guard.Logger.Warn("no response from upstream", "method", r.Method, "error", err)
	verdict, code, detail := oncehttp.InDoubt, refusal.UpstreamFailed, "The service gave no response, and may have acted. Do not send this request under a new key."
	if connected, _ := r.Context().Value(connectedKey{}).(*atomic.Bool); !connected.Load() {
		verdict, code, detail = oncehttp.NotRun, refusal.UpstreamUnreachable, "The service cannot be reached, so this request was not sent. Send it again shortly, unchanged."
	}
	if guarded {
		oncehttp.Report(w, verdict)
	}
	f.CORS(r).Allow(w.Header(), r)
	f.refuse(w, code, detail)
}
