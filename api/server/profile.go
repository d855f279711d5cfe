package server

import (
	"bytes"
	"net/http"
	"runtime/pprof"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// profiles are the runtime's profiles that are served under /debug/pprof, besides the processor's.
//
// Package net/http/pprof would serve them too. But merely importing it puts them, and the command
// line, on the default ServeMux of every program that uses this package, with no check of a token.
var profiles = []string{"allocs", "goroutine", "heap"}

func profile(c *call, name string) error {
	var data bytes.Buffer
	if err := pprof.Lookup(name).WriteTo(&data, 0); err != nil {
		return fault.Unavailable("%w", err)
	}
	return c.reply(http.StatusOK, httpapi.BinaryType, data.Bytes())
}

func (h *Handler) profileCPU(c *call) error {
	length, invalid := httpapi.DecodeProfileQuery(c.r.URL.RawQuery)
	if invalid != nil {
		return invalid
	}
	ctx, cancel := c.context(length)
	defer cancel()
	go h.watch(ctx, cancel, c.auth)
	var data bytes.Buffer
	if pprof.StartCPUProfile(&data) != nil {
		return fault.New(api.Overloaded, "another profile of the processor is being taken")
	}
	whole := backoff.Sleep(ctx, length)
	pprof.StopCPUProfile()
	if !whole {
		return fault.Ended(ctx, api.AppliedNo)
	}
	return c.reply(http.StatusOK, httpapi.BinaryType, data.Bytes())
}
