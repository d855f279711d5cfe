// Package console serves the pages on which an operator looks at a store, and settles its keys.
//
// The console is an ordinary client of the store. Each view is a file here and a template in web, and works
// without script. The script only keeps figures live, and says so when it cannot.
//
// A run's secret is the first part of every path. A cookie would not do, because a browser sends that to
// every port of the host, where another user may be listening.
package console

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/serving"
	"github.com/onceward/onceward/internal/base/loopback"
)

const (
	maxFormBytes = 4 * api.MaxResultBytes // A form may write each byte of a result as three.
	policy       = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

type console struct {
	store   *api.Store
	monitor *monitor
	order   order
}

// Start serves a console on listener, and returns its link. stop lets a change that is under way finish.
func Start(target Target, listener net.Listener, log *slog.Logger) (link string, stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	c, secret := &console{store: target.Store, monitor: newMonitor(ctx, target)}, rand.Text()
	srv := &http.Server{Handler: admit(secret, c.routes()), ReadTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	own := loopback.OwnUser(listener, func(why error) { log.Warn("the console has refused another user", "error", why) })
	ended := make(chan error, 1)
	go func() { ended <- serving.Until(ctx, srv, own, 3*api.DefaultTimeout, log) }()
	return "http://" + listener.Addr().String() + "/" + secret + "/", func() error {
		cancel()
		defer c.monitor.running.Wait()
		return <-ended
	}
}

func (c *console) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, v := range map[string]view{
		"GET /{$}":        {"overview", "Overview", c.overview},
		"GET /doubt":      {"queue", "In doubt", c.queue},
		"GET /find":       {"find", "Find a key", c.find},
		"GET /key":        {"key", "Key", c.key},
		"GET /namespaces": {"namespaces", "Namespaces", c.namespaces},
		"POST /change":    {"change", "Confirm", c.change},
		"GET /pulse":      {"pulse", "", func(*http.Request, *snapshot) (any, error) { return nil, nil }},
	} {
		mux.Handle(pattern, c.serve(v))
	}
	mux.HandleFunc("POST /find", startSearch)
	mux.HandleFunc("GET /change", func(w http.ResponseWriter, _ *http.Request) { redirect(w, "doubt") })
	static, _ := fs.Sub(files, "web") // The name is a valid one.
	mux.Handle("GET /static/", http.FileServerFS(static))
	return http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxFormBytes))
}

// admit passes on only the requests that have the secret. The Host must be loopback too, so that a site which
// has pointed its own name at this machine gets nothing.
func admit(secret string, next http.Handler) http.Handler {
	next = http.StripPrefix("/"+secret, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cache-Control": "no-store", "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		given, _, slash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		case !loopback.Host((&url.URL{Host: r.Host}).Hostname()) || subtle.ConstantTimeCompare([]byte(given), []byte(secret)) != 1:
			http.Error(w, "Open the link that onceward printed. Each run of the console has a new one.", http.StatusForbidden)
		case !slash:
			redirect(w, secret+"/")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// redirect keeps its target relative. [http.Redirect] would resolve it against a path that has lost the secret.
func redirect(w http.ResponseWriter, to string) {
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}
