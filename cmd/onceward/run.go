package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/otlp"
	"github.com/onceward/onceward/cmd/onceward/internal/runonce"
	"github.com/onceward/onceward/internal/guard"
)

// run exits with its command's exit code, so its own codes must stay out of the usual range. They
// are those of the other commands plus runExitOffset. If the command cannot be started, run uses
// the same codes as a shell.
const (
	runExitOffset     = 200
	exitCannotExecute = 126
	exitNotFound      = 127
)

var onceExits = map[once.Code]exitStatus{
	once.NotKept:     outcomeExits[api.Replay],
	once.NotRun:      exitFailed,
	once.Unavailable: exitFailed,
	once.Invalid:     exitBadInput,
	once.Unrecorded:  exitUnknown,
	once.InProgress:  outcomeExits[api.InProgress],
	once.InDoubt:     outcomeExits[api.InDoubt],
	once.Fenced:      outcomeExits[api.Stale],
	once.Mismatch:    outcomeExits[api.Mismatch],
	once.Sealed:      outcomeExits[api.Sealed],
	once.Expired:     outcomeExits[api.Expired],
}

type runCommand struct {
	storeFlags
	command   runonce.Command
	releaseOn []string
}

func newRun() *cobra.Command {
	var r runCommand
	cmd := &cobra.Command{
		Use:   "run --key KEY --ttl DURATION -- COMMAND...",
		Short: "Run a command once, and replay it after that",
		Long: `Run a command once for a key, and replay its output and exit status after that.

A retry must have the same command, arguments and working directory, or else the same --fingerprint.

A failure is replayed too, because the command may have failed after its effect. List the exit
statuses that mean "did not run" in --release-on. After any other, use reopen to run the key again.

SIGTERM, SIGHUP and Ctrl-C stop the command and its children. After a signal or a crash the key
is in doubt, and nothing runs until you settle it with resolve.

Exit codes, besides the command's own:
  126, 127  onceward could not start the command; the key is free
  201       the store failed; nothing ran
  202       bad input; nothing ran
  203       the command ran, and the store could not record that
  204       the store is paused after a restore; nothing ran
  210       the command has run, and its output and exit status have been redacted
  211-219   a refusal: 211 still running, 212 in doubt, 214 taken over while it ran,
            215 the key was used with another command or in another directory,
            216 sealed, 217 expired, 219 any other`,
		Example: `  onceward run --data ~/.onceward --key "invoices-$(date +%Y-%m)" --ttl 40d -- ./send-invoices`,
		RunE:    r.run,
	}
	flags, op := cmd.Flags(), &r.command.Op
	flags.SetInterspersed(false)
	flags.StringVar(&op.Key, "key", "", "run once for this `KEY`")
	timeoutVar(flags, &op.TTL, "ttl", 0, "remember the run for this long, which must outlast the last retry of the key")
	flags.StringArrayVar(&r.releaseOn, "release-on", nil, "let a retry run after these exit `CODES`, which mean that nothing happened")
	flags.BoolVar(&r.command.Quiet, "quiet", false, "replay only the exit status, so that cron sends no mail")
	flags.StringVar(&op.Namespace, "namespace", "run", "keep the record in `NAMESPACE`")
	flags.StringVar(&op.Fingerprint, "fingerprint", "", "tie the key to `TEXT`, in place of the command, its arguments and the working directory")
	flags.StringVar(&op.Note, "note", "", fieldHelp["note"])
	waitVar(flags, &op.Wait, "if the key is already running, wait this long for its result")
	timeoutVar(flags, &op.Lease, "lease", api.DefaultLease, "after a crash, the key is in doubt after this long")
	r.registerStore(cmd, api.DefaultTimeout, storeTimeoutUsage)
	return cmd
}

func (r *runCommand) run(cmd *cobra.Command, args []string) (err error) {
	c := &r.command
	switch {
	case len(args) == 0:
		return errors.New("give the command to run, after --")
	case c.Op.Key == "":
		return errors.New("--key: required, before the command")
	case c.Op.TTL == 0:
		return errors.New("--ttl: required, before the command; once it has passed the key runs again, so give a monthly key 40d")
	}
	if err := notEmpty(cmd.Flags(), "key", "namespace", "fingerprint", "note"); err != nil {
		return err
	}
	if c.ReleaseOn, err = parseExitCodes(r.releaseOn); err != nil {
		return err
	}
	c.Args, c.Stdin, c.Stdout, c.Stderr = args, os.Stdin, cmd.OutOrStdout(), cmd.ErrOrStderr()
	surviveBrokenPipes()
	log := slog.New(slog.NewTextHandler(c.Stderr, nil))
	if c.Quiet {
		log = slog.New(slog.DiscardHandler)
	}
	defer otlp.Start(log)()

	return r.use(cmd, true, func(store *api.Store) error {
		c.Env = r.jobEnvironment()
		exit, err := c.Do(cmd.Context(), store)
		say := func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), "onceward:", display.Message(text)) }
		switch {
		case exit.Warning != nil && exit.Replayed:
			say(exit.Warning.Error() + r.howToReopen(cmd, store))
		case exit.Warning != nil:
			say(exit.Warning.Error())
		// Without a notice, whoever reads the log would take a replayed failure for a new one.
		case exit.Replayed && !c.Quiet && (exit.Status != 0 || display.IsTerminal(os.Stderr)):
			say("replayed; the command was not run again" + r.howToReopen(cmd, store))
		}
		if err == nil {
			return exitStatus(exit.Status)
		}
		status, message := r.explain(cmd, err, exit)
		if code := once.CodeOf(err); code == once.Sealed || code == once.Mismatch {
			message += r.howToReopen(cmd, store)
		}
		say(message)
		return status
	})
}

// jobEnvironment returns this process's environment without the variables that a job must not
// inherit. One is the access token, which is a secret. The others describe only this run: a nested
// onceward that inherited them would use our key, or replay or release the wrong work.
//
// Variables that say where and for how long records are kept are passed on. Without them, a nested
// onceward would miss its earlier records and run its work again.
func (r *runCommand) jobEnvironment() []string {
	ofThisRun := []string{"key", "fingerprint", "note", "release-on", "quiet"}
	return slices.DeleteFunc(r.credentials.childEnvironment(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(ofThisRun, func(flag string) bool { return name == envflag.Variable(flag) })
	})
}

// explain returns the exit code and the message for an error from [runonce.Command.Do].
func (r *runCommand) explain(cmd *cobra.Command, err error, exit runonce.Exit) (exitStatus, string) {
	if start, ok := errors.AsType[runonce.StartError](err); ok && once.CodeOf(err) == once.NotRun {
		if errors.Is(start, fs.ErrNotExist) {
			return exitNotFound, start.Error()
		}
		return exitCannotExecute, start.Error()
	}
	e, _ := errors.AsType[*once.Error](err)
	message := strings.TrimPrefix(e.Error(), "once: ")
	if guard.Paused(err) {
		return runExitOffset + exitPaused, message
	}
	switch e.Code {
	case once.InDoubt:
		message += fmt.Sprintf("\nFind out what happened, and add --ran or --did-not-run to: onceward resolve%s --namespace %s --token %d %s",
			r.asFlags(cmd), display.ShellWord(e.Record.Namespace), e.Record.Token, keyArgument(e.Record.Key))
	case once.Mismatch:
		message = fmt.Sprintf("key %q was used %s, so nothing ran.\n"+
			"If this is another job, give it its own --key or --namespace. If it is the same job, run it as it was first run;\n"+
			"to let its arguments or directory vary, give --fingerprint from the first run on.", e.Record.Key, r.command.Difference(e.Record))
	case once.Unrecorded, once.Fenced:
		message += fmt.Sprintf("\nThe command exited with %d.", exit.Status)
	}
	return runExitOffset + cmp.Or(onceExits[e.Code], exitOtherRefusal), message
}

// howToReopen returns a line that suggests the reopen command, or "" if the key is neither
// committed nor sealed.
func (r *runCommand) howToReopen(cmd *cobra.Command, store *api.Store) string {
	op := r.command.Op
	// If the lookup fails, only the suggestion is lost.
	answer, _ := store.Lookup(cmd.Context(), api.Lookup{Namespace: op.Namespace, Key: op.Key})
	if state := answer.Record.State; state != api.StateCommitted && state != api.StateSealed {
		return ""
	}
	return "\nIf the key has had no effect and should run, give your reason to: " + reopenCommand(r.asFlags(cmd), answer.Record)
}

func parseExitCodes(lists []string) (codes []int, _ error) {
	for _, item := range splitList(lists) {
		code, err := strconv.Atoi(item)
		if err != nil || code < 1 || code > 255 {
			return nil, fmt.Errorf("--release-on: %.20q is not an exit code from 1 to 255; list them as 75,111", item)
		}
		codes = append(codes, code)
	}
	return codes, nil
}
