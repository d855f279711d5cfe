package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
)

const (
	drainTimeout = 10 * time.Second
	heapFloor    = 32 << 20
)

func listen(address string) (net.Listener, error) {
	address = strings.TrimSpace(address)
	if _, port, err := net.SplitHostPort(address); err != nil || port == "" {
		return nil, fmt.Errorf("--listen: %q must be HOST:PORT, such as %s", address, defaultAddress)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, failed(fmt.Errorf("%w; stop what is using that address, or choose another with --listen", err))
	}
	return listener, nil
}

// host serves the HTTP API of store until ctx ends. It then finishes the calls
// in flight and closes the store, which reports any failure that it had.
func host(ctx context.Context, listener net.Listener, store *api.Store, log *slog.Logger) error {
	handler := server.New(store, server.Options{})
	srv := &http.Server{
		Handler:        handler,
		ReadTimeout:    time.Minute,
		WriteTimeout:   api.MaxWait + time.Minute,
		MaxHeaderBytes: 32 << 10,
	}
	srv.RegisterOnShutdown(handler.Drain)
	return errors.Join(serveUntil(ctx, srv, listener, drainTimeout, log), store.Close())
}

// serveUntil runs srv until ctx ends, and then gives the requests in flight this
// much grace.
func serveUntil(ctx context.Context, srv *http.Server, listener net.Listener, grace time.Duration, log *slog.Logger) (err error) {
	// Pebble's memory is outside Go's heap, which is then so small that it would
	// be collected many times a second. These pages are never touched.
	defer runtime.KeepAlive(make([]byte, heapFloor))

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

	log.Info("shutting down")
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
