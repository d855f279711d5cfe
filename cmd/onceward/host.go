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
func host(ctx context.Context, listener net.Listener, store *api.Store, log *slog.Logger) (err error) {
	// Pebble's memory is outside Go's heap, which is then so small that it would
	// be collected many times a second. These pages are never touched.
	defer runtime.KeepAlive(make([]byte, heapFloor))

	handler := server.New(store, server.Options{})
	var unused unusedConns
	srv := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      api.MaxWait + time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ConnState:         unused.track,
	}
	srv.RegisterOnShutdown(unused.close)

	served := make(chan error, 1)
	go func() { served <- srv.Serve(listener) }()
	select {
	case err = <-served:
	case <-ctx.Done():
	}

	log.Info("shutting down")
	handler.Drain()
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if srv.Shutdown(drain) != nil {
		_ = srv.Close()
	}
	return errors.Join(err, store.Close())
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
