//go:build linux

// Command scale measures what happens to a local three-node cluster as it grows and as it ages:
//
//	go run ./bench/scale [growth] [steady] [footprint]
//
// The part named growth fills a cluster to each of several sizes, and measures it at each. The part
// named steady holds a cluster under a fixed load whose records expire, and compares it with a
// cluster that neither sweeps nor takes snapshots. The part named footprint, which runs only if it is
// named, finds the most disk and memory that a node takes under such a load.
//
// The program checks every answer, but passes no judgement on the figures. It needs Linux, because
// it reads the nodes' memory use from /proc.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/harness/launch"
)

func main() {
	opts, err := parse(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "scale:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, opts, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "scale:", err)
		os.Exit(1)
	}
}

// experiment holds what all parts need: the options and a scratch directory.
type experiment struct {
	options
	dir string
	log io.Writer
}

func run(ctx context.Context, opts options, stdout, stderr io.Writer) (err error) {
	e := &experiment{options: opts, log: stderr}
	if e.dir, err = os.MkdirTemp(opts.scratch, "onceward-scale-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(e.dir)) }()
	if e.binary == "" {
		e.logf("building onceward in %s, which is deleted afterwards", e.dir)
		e.binary = filepath.Join(e.dir, "onceward")
		if err := launch.Build(ctx, e.binary, "-buildvcs=false"); err != nil {
			return err
		}
	}

	r := report{LogStore: opts.logStore}
	if opts.growth {
		r.Growth, err = e.measureGrowth(ctx)
	}
	if opts.growth && opts.against != "" && err == nil {
		other := *e
		other.binary = opts.against
		r.Against, err = other.measureGrowth(ctx)
	}
	if opts.steady && err == nil {
		r.Steady, err = e.measureSteady(ctx)
	}
	if opts.footprint && err == nil {
		r.Footprint, err = e.measureFootprint(ctx)
	}
	// Report even after a failure. What was measured before it took minutes, and is still true.
	return errors.Join(err, r.print(stdout), r.save(opts.json, opts.plot))
}

func (e *experiment) logf(format string, args ...any) { fmt.Fprintf(e.log, format+"\n", args...) }

// withCluster starts a new cluster, calls f, and then kills the cluster and deletes its data.
func (e *experiment) withCluster(ctx context.Context, flags []string, f func(*launch.Cluster, *api.Store) error) (err error) {
	if e.logStore != "" {
		flags = append(flags, "--log-store", e.logStore)
	}
	dir := filepath.Join(e.dir, "cluster")
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	cluster, err := launch.StartCluster(ctx, launch.Config{Binary: e.binary, Dir: dir, Flags: flags, Standalone: e.standalone})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	store, err := client.Dial(cluster.Addrs, client.Options{Timeout: callTimeout})
	if err != nil {
		return err
	}
	defer store.Close()
	if e.allHistory {
		if _, err := store.Admin().SetPolicy(ctx, api.SetPolicy{Namespace: namespace, History: api.HistoryAll}); err != nil {
			return err
		}
	}
	return f(cluster, store)
}
