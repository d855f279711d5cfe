// Package scratch gives a benchmark program a new store, as its flags describe it.
package scratch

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

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/harness/launch"
)

var (
	embedded = pflag.Bool("embedded", false, "measure an embedded store in place of three nodes")
	binary   = pflag.String("binary", "", "run the nodes from this `FILE` (default a build of this tree)")
	logStore = pflag.String("log-store", "pebble", "give the nodes this `KIND` of log")
	parent   = pflag.String("scratch", ".", "make the scratch directory in `DIR`, on the disk to be measured")
)

// Main parses the flags and calls run, until a signal ends it. It exits with 1 if run fails.
func Main(run func(context.Context) error) {
	pflag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := run(ctx); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}

// Use calls measure with a new store, and then deletes that. An embedded store has no addresses.
func Use(ctx context.Context, measure func(store *api.Store, addrs []string) error) (err error) {
	dir, err := os.MkdirTemp(*parent, "onceward-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if *embedded {
		store, err := engine.Open(dir, engine.Options{})
		if err != nil {
			return err
		}
		return errors.Join(measure(store, nil), store.Close())
	}
	config := launch.Config{Binary: *binary, Dir: dir, Flags: []string{"--log-store", *logStore}}
	if *binary == "" {
		config.Binary = filepath.Join(dir, "onceward")
		if err := launch.Build(ctx, config.Binary, "-buildvcs=false"); err != nil {
			return err
		}
	}
	cluster, err := launch.StartCluster(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	store, err := Dial(cluster.Addrs)
	if err != nil {
		return err
	}
	return errors.Join(measure(store, cluster.Addrs), store.Close())
}

// Dial returns a client with a long timeout, so that a stall shows in the figures.
func Dial(addrs []string) (*api.Store, error) {
	return client.Dial(addrs, client.Options{Timeout: time.Minute})
}
