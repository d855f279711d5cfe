package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"sync"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/otlp"
	"github.com/onceward/onceward/cmd/onceward/internal/program"
	"github.com/onceward/onceward/cmd/onceward/internal/reconciler"
	"github.com/onceward/onceward/cmd/onceward/internal/resolve"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

type reconcileCommand struct {
	storeFlags
	opts      once.WorkerOptions
	url       string
	once, raw bool

	printing sync.Mutex
	counts   map[string]int
}

func newReconcile() *cobra.Command {
	r := reconcileCommand{counts: map[string]int{}}
	cmd := &cobra.Command{
		Use:   "reconcile --namespace NAME (--url URL | -- COMMAND...) [--once]",
		Short: "Settle keys in doubt by asking a program of yours",
		Long: `Settle keys in doubt by asking a program of yours what happened, oldest first.

Each key is sent as a JSON object, by POST to the URL or to the command's standard input. It has
namespace, key, step, note, downstream_key, created_at and in_doubt_since. The answer is one of these:

  {"verdict":"done","result":...}   it ran; a retry gets the result, which is optional
  {"verdict":"final","result":...}  it failed for good; a retry gets that, and the step is freed
  {"verdict":"not_run"}             there is no trace; after --settle, a retry may run
  {"verdict":"unknown"}             the key stays in doubt, as it does after any error

A key that stays in doubt is asked about again, at intervals that double up to ten minutes. The program
must cause no effect, since it may be asked many times. Several copies of this command may run at once.

With --once, the exit code is 0 if every key was settled, and 12 if any is still in doubt.`,
		Example: `  onceward reconcile --namespace payments --url http://127.0.0.1:8080/reconcile
  onceward reconcile --namespace payments --once -- ./ask-the-bank`,
		RunE: r.run,
	}
	flags, opts := cmd.Flags(), &r.opts
	flags.SetInterspersed(false)
	flags.StringVar(&opts.Namespace, "namespace", "", "settle the keys of `NAMESPACE`; required")
	flags.StringVar(&r.url, "url", "", "ask the reconciler at `URL`")
	flags.BoolVar(&r.once, "once", false, "ask about each key once, and exit")
	flags.BoolVar(&r.raw, "raw", false, "store results as commit does, for callers that claim keys by themselves")
	settleVar(flags, &opts.Settle)
	timeoutVar(flags, &opts.Timeout, "reconcile-timeout", once.DefaultFindTimeout, "give up on an answer after this long")
	opts.Concurrency = once.DefaultWorkerConcurrency
	countVar(flags, &opts.Concurrency, "concurrency", "ask about `N` keys at once, up to 256")
	r.register(cmd, api.DefaultTimeout)
	return cmd
}

func (r *reconcileCommand) run(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && !envflag.OnCommandLine(cmd.Flags(), "url") {
		r.url = "" // The command line wins over a variable.
	}
	if r.opts.Namespace == "" {
		return errors.New("--namespace: required, so that the reconciler is asked only about work that it knows")
	}
	// The outcomes are printed, so the log has only the failures of the store.
	r.opts.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
	r.opts.Report = func(record api.Record, err error) { r.print(cmd, record, err) }
	ask, err := r.reconciler(args)
	if err != nil {
		return err
	}
	surviveBrokenPipes()
	defer otlp.Start(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))()
	return r.use(cmd, false, func(store *api.Store) error {
		worker, err := r.newWorker(store, sparingLiveWork(store, ask()))
		if err != nil {
			return errors.Unwrap(err)
		}
		if !r.once {
			fmt.Fprintf(cmd.ErrOrStderr(), "onceward is reconciling the namespace %s\n", display.Printable(r.opts.Namespace))
			worker.Run(cmd.Context())
			return nil
		}
		left, err := worker.Pass(cmd.Context())
		fmt.Fprintf(cmd.ErrOrStderr(), "%d done, %d final, %d not run, %d still in doubt\n", r.counts["done"], r.counts["final"], r.counts["not_run"], left)
		if err == nil && left > 0 {
			return exitFor(api.InDoubt)
		}
		return failed(err)
	})
}

func (r *reconcileCommand) newWorker(store *api.Store, find reconciler.Find) (*once.Worker, error) {
	if !r.raw {
		return once.NewWorker(store, r.opts, find)
	}
	return once.NewWorker(store, r.opts, func(ctx context.Context, record api.Record) (envelope.Raw, error) {
		result, err := find(ctx, record)
		return envelope.Raw(result), err
	})
}

// reconciler checks how the user has said to ask. Call its result once the store is open, since a command's
// environment depends on the access token.
func (r *reconcileCommand) reconciler(args []string) (func() reconciler.Reconciler, error) {
	if (r.url == "") == (len(args) == 0) {
		return nil, errors.New("give either --url, or a command after --")
	}
	if r.url != "" {
		u, err := reconciler.ParseURL(r.url)
		if err != nil {
			return nil, fmt.Errorf("--url: %w", err)
		}
		return func() reconciler.Reconciler { return reconciler.AtURL(u) }, nil
	}
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, fmt.Errorf("cannot start %.500q: %w", program.Name(args[0]), errors.Unwrap(err))
	}
	return func() reconciler.Reconciler {
		return reconciler.Command(args, r.credentials.childEnvironment(), os.Stderr)
	}, nil
}

// sparingLiveWork does not ask about a key whose work is known to be unfinished: a job of `onceward run`
// that is alive on this machine, or a tool's call that waits for input.
func sparingLiveWork(store *api.Store, ask reconciler.Reconciler) reconciler.Find {
	return func(ctx context.Context, record api.Record) (envelope.Given, error) {
		if err := cmp.Or(resolve.CheckNoJob(record), mcpguard.CheckNotWaiting(ctx, store, record)); err != nil {
			return nil, err
		}
		return ask.Find(ctx, record)
	}
}

// verdicts names what a worker reports, in the words of the protocol.
var verdicts = map[once.Code]string{"": "done", once.Failed: "final", once.NotRun: "not_run", once.InDoubt: "unknown"}

func (r *reconcileCommand) print(cmd *cobra.Command, record api.Record, err error) {
	line := struct {
		Namespace string `json:"namespace"`
		Key       string `json:"key"`
		Verdict   string `json:"verdict"`
		Reason    string `json:"reason,omitempty"`
	}{Namespace: record.Namespace, Key: record.Key, Verdict: verdicts[once.CodeOf(err)]}
	text := display.Printable(record.Key) + ": " + line.Verdict
	if once.CodeOf(err) == once.InDoubt {
		line.Reason = errors.Unwrap(err).Error()
		text += ": " + display.Printable(line.Reason)
	}
	r.printing.Lock()
	defer r.printing.Unlock()
	r.counts[line.Verdict]++
	if r.json {
		_ = display.JSON(cmd.OutOrStdout(), line)
	} else {
		fmt.Fprintln(cmd.OutOrStdout(), text)
	}
}
