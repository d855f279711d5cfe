package serving

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
)

const drainTimeout = 10 * time.Second

// ballastBytes is the size of an allocation that a server holds only to make its heap look larger.
// Pebble's memory is outside Go's heap, which is then so small that it would be collected many
// times a second. The ballast is never written, so it takes no physical memory.
//
// No setting of the runtime has this effect. Go 1.26 ties the minimum heap to GOGC
// (runtime/mgcpacer.go:1345), and a higher GOGC would multiply a large heap too. A memory limit
// with GOGC=off would collect constantly once the live heap came near the limit.
const ballastBytes = 32 << 20

// API serves the HTTP API of store until ctx ends, and then finishes the calls in flight. It does
// not return a failure of the store; the store's Close does.
func API(ctx context.Context, listener net.Listener, store *api.Store, opts server.Options, log *slog.Logger) error {
	opts.Streams = true
	handler := server.New(store, opts)
	patience, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer handler.CloseStreams(patience)
	drain := func() {
		handler.Drain()
		time.AfterFunc(drainTimeout, giveUp)
	}
	srv := &http.Server{
		Handler:        handler,
		ReadTimeout:    30 * time.Second,
		WriteTimeout:   api.MaxWait + time.Minute,
		MaxHeaderBytes: 16 << 10,
	}
	context.AfterFunc(ctx, drain)
	srv.RegisterOnShutdown(drain) // The listener may fail before ctx ends.
	return Foreground(ctx, srv, listener, drainTimeout, log)
}

// Foreground is [Until] for a server that is the main work of its process. It also holds the heap
// ballast, and logs the shutdown.
func Foreground(ctx context.Context, srv *http.Server, listener net.Listener, grace time.Duration, log *slog.Logger) error {
	defer runtime.KeepAlive(make([]byte, ballastBytes))
	defer context.AfterFunc(ctx, func() { log.Info("shutting down") })()
	return Until(ctx, srv, listener, grace, log)
}
