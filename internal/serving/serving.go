// Package serving runs an HTTP server until it is told to stop.
package serving

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// Until runs srv until ctx ends, and then gives the requests in flight this
// much grace.
func Until(ctx context.Context, srv *http.Server, listener net.Listener, grace time.Duration, log *slog.Logger) (err error) {
	var unused unusedConns
	srv.ReadHeaderTimeout, srv.IdleTimeout = 10*time.Second, 2*time.Minute
	srv.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	srv.ConnState = unused.track
	srv.RegisterOnShutdown(unused.close)

	served := make(chan error, 1)
	go func() { served <- srv.Serve(listener) }()
	select {
	case err = <-served:
	case <-ctx.Done():
	}

	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if srv.Shutdown(drain) != nil {
		_ = srv.Close()
	}
	return err
}

// unusedConns are the connections that have yet to send a request. Clients open
// spare ones, and Shutdown would wait five seconds for each.
type unusedConns struct{ conns sync.Map }

func (u *unusedConns) track(conn net.Conn, state http.ConnState) {
	if state == http.StateNew {
		u.conns.Store(conn, nil)
	} else {
		u.conns.Delete(conn)
	}
}

func (u *unusedConns) close() {
	for conn := range u.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}
