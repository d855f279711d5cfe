package main

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/cmd/onceward/internal/serving"
)

const (
	drainTimeout = 10 * time.Second
	heapFloor    = 32 << 20
)

// newRegistry returns one with the metrics of the process.
func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// host serves the HTTP API of store until ctx ends, and then finishes the calls
// in flight. If the store has failed, closing it says how.
func host(ctx context.Context, listener net.Listener, store *api.Store, opts server.Options, log *slog.Logger) error {
	handler := server.New(store, opts)
	srv := &http.Server{
		Handler:        handler,
		ReadTimeout:    30 * time.Second,
		WriteTimeout:   api.MaxWait + time.Minute,
		MaxHeaderBytes: 16 << 10,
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
