package proxy

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/cors"
)

const preflightTimeout = 2 * time.Second

// CORS implements [cors.Service]. It asks the service about a page's request with
// a preflight, as the page's browser did, perhaps through another proxy. If the
// service does not answer, what it said before still stands.
func (f *forwarder) CORS(r *http.Request) *cors.Policy {
	if r == nil || !cors.CrossOrigin(r) {
		return &f.cors
	}
	ctx, cancel := context.WithTimeout(context.Background(), preflightTimeout)
	defer cancel()
	question := http.Header{"Origin": r.Header["Origin"], "Access-Control-Request-Method": {r.Method}}
	if keyHeader := cmp.Or(f.Guard.KeyHeader, oncehttp.KeyHeader); r.Header.Get(keyHeader) != "" {
		question.Set("Access-Control-Request-Headers", strings.ToLower(keyHeader))
	}
	preflight := (&http.Request{Method: http.MethodOptions, URL: r.URL, Host: r.Host, Header: question}).WithContext(ctx)
	out := &httputil.ProxyRequest{In: r.WithContext(ctx), Out: preflight.Clone(ctx)}
	f.rewrite(out)
	if resp, err := f.pooled.RoundTrip(out.Out); err == nil {
		_ = resp.Body.Close()
		if resp.StatusCode < http.StatusInternalServerError {
			f.cors.Learn(preflight, resp.Header)
		}
	}
	return &f.cors
}
