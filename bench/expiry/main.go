// Command expiry measures what a mass expiry costs the callers of a store:
//
//	go run ./bench/expiry [--embedded]
//
// It fills a new store with keys that all have the same TTL. It then times writes before those keys
// expire, while they are swept, and while the store compacts itself afterwards.
package main

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench/internal/scratch"
)

var (
	keys    = pflag.Uint64("keys", 700_000, "how many keys expire")
	ttl     = pflag.Duration("ttl", 40*time.Second, "their TTL, which must outlast the fill")
	callers = pflag.IntSlice("callers", []int{1, 256}, "these numbers of callers take turns, for a second each")
	rate    = pflag.Float64("rate", 0, "cycles a second (default as many as the callers can make)")
	marks   = pflag.Bool("marks", false, "make marks in place of cycles")
	limit   = pflag.Duration("limit", time.Hour, "stop waiting for the sweep after this long")
)

func main() {
	scratch.Main(func(ctx context.Context) error {
		return scratch.Use(ctx, func(store *api.Store, _ []string) error { return measure(ctx, store) })
	})
}
