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

// CORS implements [cors.Service]. A page's preflight may have gone through another
// proxy, so this one asks the service again if it has no answer.
//
// A service that knows nothing of CORS may ignore the method too, and act on the
// question. Until it has shown that it does know, it is asked only about its root.
func (f *forwarder) CORS(r *http.Request) *cors.Policy {
	if r == nil || !cors.CrossOrigin(r) {
		return &f.cors
	}
	if anything, _ := f.cors.Knows(r); !anything {
		f.preflight(r, &url.URL{Path: "/"})
	}
	if anything, this := f.cors.Knows(r); anything && !this {
		f.preflight(r, &url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath})
	}
	return &f.cors
}

// preflight asks the service whether the page that sent r may send it to target.
func (f *forwarder) preflight(r *http.Request, target *url.URL) {
	ctx, cancel := context.WithTimeout(context.Background(), preflightTimeout)
	defer cancel()
	header := http.Header{"Origin": r.Header["Origin"], "Access-Control-Request-Method": {r.Method}}
	if keyHeader := cmp.Or(f.Guard.KeyHeader, oncehttp.KeyHeader); r.Header.Get(keyHeader) != "" {
		header.Set("Access-Control-Request-Headers", strings.ToLower(keyHeader))
	}
	question := (&http.Request{Method: http.MethodOptions, URL: target, Host: r.Host, Header: header}).WithContext(ctx)
	forwarded := &httputil.ProxyRequest{In: question, Out: question.Clone(ctx)}
	f.rewrite(forwarded)
	if resp, err := f.pooled.RoundTrip(forwarded.Out); err == nil {
		_ = resp.Body.Close()
		f.cors.Learn(question, resp.Header)
	}
}
