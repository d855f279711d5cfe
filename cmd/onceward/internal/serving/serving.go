// Package serving runs the command's HTTP servers. They share a limit on connections, and each
// finishes the requests in flight when it is told to stop.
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

// Until runs srv until ctx ends, and then waits for up to grace for the requests in flight.
func Until(ctx context.Context, srv *http.Server, listener net.Listener, grace time.Duration, log *slog.Logger) (err error) {
	conns := &serverConns{processConns()}
	srv.ReadHeaderTimeout, srv.IdleTimeout = 10*time.Second, 2*time.Minute
	srv.ErrorLog = stdlog.New(errorLog{log}, "", 0)
	callers := watchCallers(srv, conns.track)
	srv.RegisterOnShutdown(conns.closeUnused)

	served := make(chan error, 1)
	go func() { served <- srv.Serve(listener) }()
	select {
	case err = <-served:
	case <-ctx.Done():
	}

	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	// Only our own client calls on a Unix socket, and it resends, so it is not kept waiting.
	if _, tcp := listener.Addr().(*net.TCPAddr); tcp && err == nil {
		closeGently(drain, listener)
		<-served // Every connection that was accepted has now been counted.
		callers.dismiss(drain)
	}
	if srv.Shutdown(drain) != nil {
		_ = srv.Close()
	}
	return err
}

// errorLog passes the server's error log on to slog. A failed TLS handshake is logged only at the
// debug level, because anybody can cause one, and every TCP health check does.
type errorLog struct{ *slog.Logger }

func (l errorLog) Write(line []byte) (int, error) {
	level := slog.LevelWarn
	if bytes.Contains(line, []byte("TLS handshake error")) {
		level = slog.LevelDebug
	}
	l.Log(context.Background(), level, string(bytes.TrimSpace(line)))
	return len(line), nil
}
