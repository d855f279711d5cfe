// Package serving runs an HTTP server until it is told to stop.
package serving

import (
	"bytes"
	"context"
	stdlog "log"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Until runs srv until ctx ends, and then gives the requests in flight this
// much grace.
func Until(ctx context.Context, srv *http.Server, listener net.Listener, grace time.Duration, log *slog.Logger) (err error) {
	conns := newConns(connLimit())
	srv.ReadHeaderTimeout, srv.IdleTimeout = 10*time.Second, 2*time.Minute
	srv.ErrorLog = stdlog.New(errorLog{log}, "", 0)
	srv.ConnState = conns.track
	srv.RegisterOnShutdown(conns.closeUnused)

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

// errorLog takes the server's complaints. A failed handshake is the caller's to
// report: anybody can cause one, and a check of the port does each time.
type errorLog struct{ *slog.Logger }

func (l errorLog) Write(line []byte) (int, error) {
	level := slog.LevelWarn
	if bytes.Contains(line, []byte("TLS handshake error")) {
		level = slog.LevelDebug
	}
	l.Log(context.Background(), level, string(bytes.TrimSpace(line)))
	return len(line), nil
}
