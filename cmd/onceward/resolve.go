package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/resolve"
)

type resolveCommand struct {
	storeFlags
	defaults       resolve.Defaults
	token, file    string
	ran, didNotRun bool
	dryRun         bool
	scope          scopeFlag
}

func newResolve() *cobra.Command {
	var r resolveCommand
	cmd := &cobra.Command{
		Use:   "resolve (KEY --token TOKEN | --file FILE) [--ran | --failed | --did-not-run] [--result RESULT]",
		Short: "Settle keys in doubt",
		Long: `Settle keys in doubt, once you have found out what happened.

--ran commits the key. A retry then gets your result, or "done, result not kept" if you give none.
--failed records a failure that is final, such as a decline. A retry gets it, and the step is freed.
--did-not-run releases the key, so a retry runs. Give it only if the effect can no longer happen.
A key is changed only if it is still in doubt under the token that you give. To undo a wrong --ran,
use reopen.

A file has one JSON object on each line, with namespace, key, token, and ran or failed, and optionally
result and note. You can also give it the output of "list --json", with one of the three flags for all
of the lines. It is safe to run the same file again.

Exit codes: 0 every key is settled, 1 or 3 the store failed, 2 a line was bad, 14 a key was refused.`,
		Example: `  onceward resolve all/pay-7 --namespace http --token 1798200000000000 --ran --result '{"id":"ch_1"}'
  onceward resolve pay-8 --scope 'X-Account-Id: 42' --namespace http --token 1798200000000001 --failed --result declined
  onceward list --state in_doubt --older-than 1h --json > doubts.jsonl
  onceward resolve --file doubts.jsonl --did-not-run --dry-run`,
		Args: oneKeyAtMost,
		RunE: r.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&r.defaults.Namespace, "namespace", "", "the key's `NAMESPACE`, or the only one that a file may name (default \"default\")")
	r.scope.register(cmd, callersKeyUsage)
	flags.StringVar(&r.token, "token", "", "the `TOKEN` of the record that you looked at")
	flags.StringVar(&r.file, "file", "", "take keys from the JSON Lines in `FILE`, or - for standard input")
	flags.BoolVar(&r.ran, "ran", false, "the effect ran")
	flags.BoolVar(&r.defaults.Failed, "failed", false, "it failed for good, and had no effect")
	flags.BoolVar(&r.didNotRun, "did-not-run", false, "the effect did not run, and no longer can")
	flags.String("result", "", "the `RESULT` for retries to get: JSON, or any other text")
	flags.String("result-file", "", "take the result from `FILE`, or - for standard input")
	flags.BoolVar(&r.defaults.Raw, "raw", false, "store results as commit does, for callers that claim keys by themselves")
	flags.StringVar(&r.defaults.Note, "note", "", "add `TEXT` to the record's note")
	flags.BoolVar(&r.dryRun, "dry-run", false, "say what would happen, and change nothing")
	r.register(cmd, api.DefaultTimeout)
	envflag.AllowStoredNames(cmd)
	return cmd
}

func (r *resolveCommand) run(cmd *cobra.Command, args []string) error {
	switch {
	case (len(args) == 1) == (r.file != ""):
		return errors.New("give one KEY with its --token, or a --file")
	case r.file != "" && len(r.scope) > 0:
		return errors.New("--scope is for one key; a file has keys as list prints them")
	case r.file != "" && (cmd.Flags().Changed("result") || cmd.Flags().Changed("result-file")):
		return errors.New(`--result is for one key; in a file, give each line its own "result"`)
	}
	if err := cmp.Or(notEmpty(cmd.Flags(), "namespace"), r.scope.check(), r.readDefaults(cmd)); err != nil {
		return err
	}
	act := resolve.Settle
	if r.dryRun {
		act = resolve.Check
	}
	out := &resolveOutput{cmd: cmd, json: r.json, dryRun: r.dryRun, storeFlags: r.asFlags(cmd), counts: map[resolve.Outcome]int{}}
	out.bar = display.NewBar(io.Discard, "", 0)
	if r.file != "" {
		return r.resolveFile(cmd, act, out)
	}
	decision, err := r.defaults.Decide(args[0], r.token)
	if err != nil {
		return err
	}
	return r.use(cmd, false, func(store *api.Store) error {
		if decision.Key, err = r.scope.stored().FindKey(cmd.Context(), store, decision.Namespace, decision.Key); err != nil {
			return err
		}
		reports, err := act(cmd.Context(), store, []resolve.Decision{decision})
		if err != nil {
			return err
		}
		out.print(resolve.Line{Decision: decision}, reports[0])
		return out.exit()
	})
}

func (r *resolveCommand) readDefaults(cmd *cobra.Command) (err error) {
	flags, d := cmd.Flags(), &r.defaults
	if r.ran || d.Failed || r.didNotRun {
		d.Ran = new(!r.didNotRun)
	}
	if !flags.Changed("result") && !flags.Changed("result-file") {
		return nil
	}
	d.Result, err = readResult(flags, cmd.InOrStdin(), !d.Raw)
	if err != nil || d.Raw {
		return err
	}
	if d.Result, err = resolve.ResultOf(d.Result); err != nil {
		return fmt.Errorf("--result: %w", err)
	}
	return nil
}

func (r *resolveCommand) resolveFile(cmd *cobra.Command, act resolve.Action, out *resolveOutput) error {
	file := os.Stdin
	if r.file != "-" {
		var err error
		if file, err = os.Open(r.file); err != nil {
			return fmt.Errorf("--file: %w", err)
		}
		defer file.Close()
	}
	surviveBrokenPipes()
	return r.use(cmd, false, func(store *api.Store) error {
		if info, err := file.Stat(); err == nil {
			out.startBar(info.Size())
		}
		err := resolve.All(cmd.Context(), store, resolve.NewLines(file, r.defaults), act, out.print)
		out.summarize(err)
		if err != nil {
			return failed(err)
		}
		return out.exit()
	})
}
