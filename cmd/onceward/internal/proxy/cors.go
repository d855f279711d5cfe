package proxy

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/guard/cors"
)

const preflightTimeout = 2 * time.Second

// CORS implements [cors.Service]. The page's own preflight may have gone through another proxy, so
// if no permission is cached, this proxy sends the service a preflight itself.
//
// A service that knows nothing of CORS may also ignore the method, and act on an OPTIONS request as
// if it were a POST. Until the service has allowed some origin, it is therefore asked only about
// its root path.
func (f *forwarder) CORS(r *http.Request) *cors.Policy {
	if r == nil || !cors.CrossOrigin(r) {
		return &f.cors
	}
	if anyAllowed, _ := f.cors.Knows(r); !anyAllowed {
		f.preflight(r, &url.URL{Path: "/"})
	}
	if anyAllowed, thisAllowed := f.cors.Knows(r); anyAllowed && !thisAllowed {
		f.preflight(r, &url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath})
	}
	return &f.cors
}

// preflight asks the service whether the page that sent r may send it to target.
func (f *forwarder) preflight(r *http.Request, target *url.URL) {
	ctx, cancel := context.WithTimeout(context.Background(), preflightTimeout)
	defer cancel()
	header := http.Header{"Origin": r.Header["Origin"], "Access-Control-Request-Method": {r.Method}}
	keyHeader := cmp.Or(f.Guard.KeyHeader, oncehttp.KeyHeader)
	if r.Header.Get(keyHeader) != "" {
		header.Set("Access-Control-Request-Headers", strings.ToLower(keyHeader))
	}
	probe := (&http.Request{Method: http.MethodOptions, URL: target, Host: r.Host, Header: header}).WithContext(ctx)
	forwarded := &httputil.ProxyRequest{In: probe, Out: probe.Clone(ctx)}
	f.rewrite(forwarded)
	resp, err := f.pooled.RoundTrip(forwarded.Out)
	if err == nil {
		_ = resp.Body.Close()
		f.cors.Learn(probe, resp.Header)
	}
}
