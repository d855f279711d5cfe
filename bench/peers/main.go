// Command peers runs the same work on onceward, etcd, NATS, Valkey and PostgreSQL, and compares
// them. README.md describes the method.
//
// It is a module of its own, so that programs that use onceward do not inherit the other systems'
// libraries as dependencies.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/bench/peers/internal/report"
	"github.com/onceward/onceward/bench/peers/internal/system"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	system.ServeIfAsked() // This program starts copies of itself as the etcd and NATS servers.

	// Catch SIGPIPE, or writing to a closed pipe would end the program before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (code int) {
	opts, err := parseFlags(args, stdout)
	if errors.Is(err, pflag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "peers: %v\nRun with --help for the flags.\n", err)
		return exitUsage
	}
	r, err := measureOrLoad(ctx, opts, stderr)
	if err != nil && ctx.Err() != nil {
		fmt.Fprintln(stderr, "peers: interrupted; nothing was saved")
		return exitInterrupted
	}
	if err == nil {
		err = present(r, opts, stdout)
	}
	if err != nil {
		fmt.Fprintln(stderr, "peers:", err)
		return exitFailed
	}
	return 0
}

// measureOrLoad runs the comparison, or with --from reads the report of an earlier one.
func measureOrLoad(ctx context.Context, opts options, progress io.Writer) (*report.Report, error) {
	if opts.from == "" {
		return compare(ctx, opts, progress)
	}
	r, err := report.Load(opts.from)
	if err != nil {
		return nil, fmt.Errorf("--from: %w", err)
	}
	return r, nil
}

// present tries every output even if one fails, so that the results of a long run are not lost.
func present(r *report.Report, opts options, stdout io.Writer) (err error) {
	if opts.json != "" {
		err = r.SaveJSON(opts.json)
	}
	err = errors.Join(err, r.WriteTables(stdout))
	if opts.plot != "" {
		err = errors.Join(err, r.SavePlot(opts.plot))
	}
	return err
}
