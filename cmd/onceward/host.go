package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/internal/serving"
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

// host serves the HTTP API of store until ctx ends, and then finishes the calls
// in flight. If the store has failed, closing it says how.
func host(ctx context.Context, listener net.Listener, store *api.Store, log *slog.Logger) error {
	handler := server.New(store, server.Options{})
	srv := &http.Server{
		Handler:        handler,
		ReadTimeout:    time.Minute,
		WriteTimeout:   api.MaxWait + time.Minute,
		MaxHeaderBytes: 32 << 10,
	}
	srv.RegisterOnShutdown(handler.Drain)
	return serveUntil(ctx, srv, listener, drainTimeout, log)
}

// serveUntil is [serving.Until] for a command whose job is to serve.
func serveUntil(ctx context.Context, srv *http.Server, listener net.Listener, grace time.Duration, log *slog.Logger) error {
	// Pebble's memory is outside Go's heap, which is then so small that it would
	// be collected many times a second. These pages are never touched.
	defer runtime.KeepAlive(make([]byte, heapFloor))
	defer context.AfterFunc(ctx, func() { log.Info("shutting down") })()
	return serving.Until(ctx, srv, listener, grace, log)
}
