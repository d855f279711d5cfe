package serving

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
)

const (
	drainTimeout = 10 * time.Second
	heapFloor    = 32 << 20
)

// NewRegistry returns one with the metrics of the process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// API serves the HTTP API of store until ctx ends, and then finishes the calls
// in flight. If the store has failed, closing it says how.
func API(ctx context.Context, listener net.Listener, store *api.Store, opts server.Options, log *slog.Logger) error {
	handler := server.New(store, opts)
	srv := &http.Server{
		Handler:        handler,
		ReadTimeout:    30 * time.Second,
		WriteTimeout:   api.MaxWait + time.Minute,
		MaxHeaderBytes: 16 << 10,
	}
	srv.RegisterOnShutdown(handler.Drain)
	return Foreground(ctx, srv, listener, drainTimeout, log)
}

// Foreground is [Until] for a command whose job is to serve.
func Foreground(ctx context.Context, srv *http.Server, listener net.Listener, grace time.Duration, log *slog.Logger) error {
	// Pebble's memory is outside Go's heap, which is then so small that it would
	// be collected many times a second. These pages are never touched.
	defer runtime.KeepAlive(make([]byte, heapFloor))
	defer context.AfterFunc(ctx, func() { log.Info("shutting down") })()
	return Until(ctx, srv, listener, grace, log)
}
