// Command expiry measures what a mass expiry costs the callers of a store:
//
//	go run ./bench/expiry [--embedded]
//
// It fills a new store with keys that all have the same TTL. It then times writes before those keys
// expire, while they are swept, and while the store compacts itself afterwards.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/harness/launch"
)

var (
	keys     = pflag.Uint64("keys", 700_000, "how many keys expire")
	ttl      = pflag.Duration("ttl", 40*time.Second, "their TTL, which must outlast the fill")
	callers  = pflag.IntSlice("callers", []int{1, 256}, "these numbers of callers take turns, for a second each")
	rate     = pflag.Float64("rate", 0, "cycles a second (default as many as the callers can make)")
	marks    = pflag.Bool("marks", false, "make marks in place of cycles")
	limit    = pflag.Duration("limit", time.Hour, "stop waiting for the sweep after this long")
	embedded = pflag.Bool("embedded", false, "measure an embedded store in place of three nodes")
	binary   = pflag.String("binary", "", "run the nodes from this `FILE` (default a build of this tree)")
	logStore = pflag.String("log-store", "pebble", "give the nodes this `KIND` of log")
	scratch  = pflag.String("scratch", ".", "make the scratch directory in `DIR`, on the disk to be measured")
)

func main() {
	pflag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "expiry:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp(*scratch, "onceward-expiry-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if *embedded {
		store, err := engine.Open(dir, engine.Options{})
		if err != nil {
			return err
		}
		return errors.Join(measure(ctx, store), store.Close())
	}
	if *binary == "" {
		*binary = filepath.Join(dir, "onceward")
		if err := launch.Build(ctx, *binary, "-buildvcs=false"); err != nil {
			return err
		}
	}
	cluster, err := launch.StartCluster(ctx, launch.Config{Binary: *binary, Dir: dir, Flags: []string{"--log-store", *logStore}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	store, err := client.Dial(cluster.Addrs, client.Options{Timeout: time.Minute}) // so that a stall shows in the figures
	if err != nil {
		return err
	}
	return errors.Join(measure(ctx, store), store.Close())
}
