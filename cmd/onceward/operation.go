package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/job"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/wire"
)

// operation is the command for one of the store's operations. It takes the key as its argument, and
// has a flag for each other field.
type operation struct {
	operationSpec
	kind  wire.Op_Kind
	store storeFlags
	scope scopeFlag // only for a lookup
	field string    // the only field of the answer to print, if any
}

func newOperation(kind wire.Op_Kind) *cobra.Command {
	o := &operation{operationSpec: operationSpecs[kind], kind: kind}
	cmd := &cobra.Command{
		Use:     kind.Name() + " " + o.arguments,
		Short:   o.short,
		Long:    o.short + ".\n\n" + o.long + "\n\n" + exitCodeHelp,
		Example: o.example,
		Args:    oneKeyAtMost,
		RunE:    o.run,
	}
	flags := cmd.Flags()
	for _, field := range kind.Fields() {
		switch field {
		case "key":
		case "free_step", "reconcile":
			flags.Bool(flagFor(field), false, fieldHelp[field])
		case "result":
			flags.String("result", "", fieldHelp[field])
			flags.String("result-file", "", "take the result's exact bytes from `FILE`, or - for standard input")
		default:
			flags.String(flagFor(field), "", cmp.Or(o.fieldHelp[field], fieldHelp[field]))
		}
	}
	if kind == wire.Op_LOOKUP {
		o.scope.register(cmd, "the key or step is as a guard's caller with this `SCOPE` sent it")
	}
	flags.StringVar(&o.field, "field", "", "print only the field with this `NAME`, such as token or result")
	completeWith(cmd, "field", answerFieldNames()...)
	o.store.register(cmd, api.DefaultTimeout)
	if !o.createsRecords {
		envflag.AllowStoredNames(cmd)
	}
	return cmd
}

func (o *operation) run(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("field") && !slices.Contains(answerFieldNames(), o.field) {
		return fmt.Errorf("--field: %q is not one of %s", o.field, strings.Join(answerFieldNames(), ", "))
	}
	badNames := envflag.CheckNames(cmd.Flags(), args...)
	if badNames != nil && o.createsRecords {
		return badNames
	}
	op, err := o.read(cmd.Flags(), args, cmd.InOrStdin())
	if err = cmp.Or(err, o.scope.check()); err != nil {
		return err
	}
	if o.freesKey && op.Token != 0 {
		if err := checkNoJobRuns(op); err != nil {
			return err
		}
	}
	return o.store.use(cmd, o.createsStore, func(store *api.Store) error {
		if err := o.applyScope(cmd.Context(), store, op); err != nil {
			return err
		}
		answer, err := store.Do(cmd.Context(), op.API())
		if err != nil {
			return err
		}
		if badNames != nil && answer.Record.State == api.StateAbsent {
			// The work may have run under the intended name, so "absent" would mislead.
			return badNames
		}
		if err := o.print(cmd, answer); err != nil {
			return fault.Unknown("the outcome was %s, but could not be printed: %w", answer.Outcome, err)
		}
		if o.kind == wire.Op_LOOKUP && answer.Record.State == api.StateAbsent && len(o.scope) == 0 && o.field == "" && !o.store.json {
			hintAtScope(cmd, store, answer.Record)
		}
		if o.field == "result" && answer.Record.Redacted { // A script would take no output for an empty result.
			fmt.Fprintln(cmd.ErrOrStderr(), "onceward: done, result not kept: it has been erased")
			return cmp.Or(exitFor(answer.Outcome), exitOtherRefusal)
		}
		return exitFor(answer.Outcome)
	})
}

// applyScope turns a caller's key or step into the one that is stored.
func (o *operation) applyScope(ctx context.Context, store *api.Store, op *wire.Op) (err error) {
	if op.Key != "" {
		op.Key, err = o.scope.stored().FindKey(ctx, store, op.Namespace, op.Key)
	} else if op.Step != "" && len(o.scope) > 0 {
		op.Step, err = o.scope.stored().FindStep(ctx, store, op.Namespace, op.Step)
	}
	return err
}

// checkNoJobRuns refuses to free a key while a job that `onceward run` started for it is alive on
// this machine. Most grants have no job, so the check passes if the processes cannot be listed.
func checkNoJobRuns(op *wire.Op) error {
	grant := once.Grant{Namespace: cmp.Or(op.Namespace, api.DefaultNamespace), Key: op.Key, Token: api.Token(op.Token)}
	jobs, _ := job.ListRunning()
	if alive := jobs.Alive(grant); alive != "" {
		return failed(fmt.Errorf("nothing was released, because the key's job is still running on this machine, as %s", alive))
	}
	return nil
}

// read builds the operation from the argument and the flags.
func (o *operation) read(flags *pflag.FlagSet, args []string, stdin io.Reader) (_ *wire.Op, err error) {
	op := &wire.Op{Op: o.kind}
	for _, field := range o.kind.Fields() {
		var invalid *api.Error
		switch {
		case field == "key" && len(args) == 1:
			invalid = op.SetField(field, args[0])
		case field == "result":
			if op.Result, err = readResult(flags, stdin, false); err != nil {
				return nil, err
			}
		case o.given(flags, field):
			invalid = op.SetField(field, flags.Lookup(flagFor(field)).Value.String())
		}
		if invalid != nil {
			return nil, invalid
		}
	}
	return op, nil
}

// given reports whether the user has set a field.
func (o *operation) given(flags *pflag.FlagSet, field string) bool {
	if slices.Contains(o.commandLineOnly, field) {
		return envflag.OnCommandLine(flags, flagFor(field))
	}
	return flags.Changed(flagFor(field))
}

func (o *operation) print(cmd *cobra.Command, answer api.Answer) (err error) {
	w := cmd.OutOrStdout()
	switch {
	case o.field == "token" && exitFor(answer.Outcome) != exitOK:
		// The token in a refusal belongs to the key's holder. A script that ignored the exit code
		// would take it for its own, and commit or release somebody else's grant.
		fmt.Fprintf(cmd.ErrOrStderr(), "onceward: no token, since the outcome is %s: %s\n", display.Printable(string(answer.Outcome)), o.adviceFor(answer.Outcome))
	case o.store.json:
		err = display.JSON(w, httpapi.AnswerOf(answer))
	case o.field != "":
		err = printField(w, answer, o.field)
	default:
		err = printAnswer(w, answer, o.adviceFor(answer.Outcome))
	}
	return err
}
