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
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/cors"
	"github.com/onceward/onceward/internal/guard/refusal"
)

// Headers that tell the service of its grant. A caller's own are removed.
const (
	tokenHeader         = "Onceward-Token"
	downstreamKeyHeader = "Onceward-Downstream-Key"
)

const connectTimeout = 10 * time.Second

// forwarder sends requests upstream.
//
// Go's transport resends a request with an idempotency key when a reused
// connection breaks, and nothing tells a connection that was closed while idle
// from one whose server acted and died. So whatever may have an effect gets a
// connection of its own, on HTTP/1.1, where the transport resends nothing.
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

// earlyAnswerConn hides the failure of a write, so that a read decides how the
// request ends. A service may answer, say with a 401, and hang up before it has read
// an upload. Go's transport would then report the write, and drop the answer.
type earlyAnswerConn struct{ net.Conn }

func (c earlyAnswerConn) Write(data []byte) (int, error) {
	_, _ = c.Conn.Write(data) // If it is broken, the read fails too once it has had what came.
	return len(data), nil
}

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

// rewrite changes as little as it can, so that the service sees what it saw
// before the proxy was put in front of it.
func (f *forwarder) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery // with any part that Go cannot parse
	r.SetURL(f.Upstream)
	if !f.RewriteHost {
		r.Out.Host = r.In.Host
	}
	maps.DeleteFunc(r.Out.Header, func(name string, _ []string) bool { return isGrantHeader(name) || isForwardedHeader(name) })
	if f.trusts("X-Forwarded-For") { // The caller's address is added to it.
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
	}
}

// The service takes these headers as the proxy's word. CGI and WSGI read "_" as "-".
var (
	isForwardedHeader = regexp.MustCompile(`(?i)^(forwarded$|x[-_]forwarded([-_]|$)|x[-_]real[-_]ip$)`).MatchString
	isGrantHeader     = regexp.MustCompile(`(?i)^onceward[-_](token|downstream[-_]key)$`).MatchString
)

// trusts reports whether a gateway in front sets the header with this name. Whoever
// scopes requests by a header has said so of that one.
func (f *forwarder) trusts(name string) bool {
	return f.TrustForwarded || slices.ContainsFunc(f.ScopeHeaders, func(scope string) bool { return strings.EqualFold(scope, name) })
}

// keepRedirectsHere rewrites a Location that names the service, since a caller
// that followed it would go around the guard.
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

// failed answers a request that got no response.
func (f *forwarder) handleError(w http.ResponseWriter, r *http.Request, err error) {
	_, guarded := once.GrantFrom(r.Context())
	if !guarded && r.Context().Err() != nil {
		return // the caller has left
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
