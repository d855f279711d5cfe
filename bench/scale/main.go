//go:build linux

// Command scale measures what happens to a local three-node cluster as it grows
// and as it ages:
//
//	go run ./bench/scale [growth] [steady]
//
// Growth fills a cluster to each of several sizes, and measures it there. Steady
// keeps one under a fixed load whose records expire, and compares it with one
// that neither sweeps nor takes snapshots. Every answer is checked. The program
// reports figures and judges none of them. It needs Linux, for the nodes' memory.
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

// lab is what the parts share.
type lab struct {
	options
	binary, dir string
	log         io.Writer
}

func run(ctx context.Context, opts options, stdout, stderr io.Writer) (err error) {
	l := &lab{options: opts, log: stderr}
	if l.dir, err = os.MkdirTemp(opts.scratch, "onceward-scale-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(l.dir)) }()
	l.say("building onceward in %s, which is deleted afterwards", l.dir)
	l.binary = filepath.Join(l.dir, "onceward")
	if err := launch.Build(ctx, l.binary, "-buildvcs=false"); err != nil {
		return err
	}

	r := report{LogStore: opts.logStore}
	if opts.growth {
		r.Growth, err = l.measureGrowth(ctx)
	}
	if opts.steady && err == nil {
		r.Steady, err = l.measureSteady(ctx)
	}
	// What was measured before a failure took minutes, and is still true.
	return errors.Join(err, r.print(stdout), r.save(opts.json, opts.plot))
}

func (l *lab) say(format string, args ...any) { fmt.Fprintf(l.log, format+"\n", args...) }

// withCluster runs f on a new cluster, and then deletes that.
func (l *lab) withCluster(ctx context.Context, flags []string, f func(*launch.Cluster, *api.Store) error) (err error) {
	if l.logStore != "" {
		flags = append(flags, "--log-store", l.logStore)
	}
	dir := filepath.Join(l.dir, "cluster")
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	cluster, err := launch.StartCluster(ctx, launch.Config{Binary: l.binary, Dir: dir, Flags: flags})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	store, err := client.Dial(cluster.Addrs, client.Options{Timeout: callTimeout})
	if err != nil {
		return err
	}
	defer store.Close()
	return f(cluster, store)
}
