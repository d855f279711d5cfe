package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/job"
	"github.com/onceward/onceward/internal/base/textfile"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/wire"
)

// operation is the command for one of the contract's operations. It takes the
// key as its argument, and has a flag for each other field.
type operation struct {
	kind  wire.Op_Kind
	store storeFlags
	field string
}

func newOperation(kind wire.Op_Kind) *cobra.Command {
	o, help := &operation{kind: kind}, operationHelp[kind]
	cmd := &cobra.Command{
		Use:               kind.Name() + " " + help.arguments,
		Short:             help.short,
		Long:              help.short + ".\n\n" + help.long + "\n\n" + exitCodeHelp,
		Example:           help.example,
		Args:              oneKeyAtMost,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.run,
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
			flags.String(flagFor(field), "", cmp.Or(ownFieldHelp[kind][field], fieldHelp[field]))
		}
	}
	flags.StringVar(&o.field, "field", "", "print only the field with this `NAME`, such as token or result")
	_ = cmd.RegisterFlagCompletionFunc("field", cobra.FixedCompletions(answerFieldNames(), cobra.ShellCompDirectiveNoFileComp))
	o.store.register(cmd, api.DefaultTimeout)
	if !o.createsRecords() {
		envflag.AllowStoredNames(cmd)
	}
	return cmd
}

// createsRecords leaves out a release by attempt, which can only stop its own claim.
func (o *operation) createsRecords() bool {
	return o.kind == wire.Op_CLAIM || o.kind == wire.Op_MARK || o.kind == wire.Op_SEAL
}

func oneKeyAtMost(_ *cobra.Command, args []string) error {
	if len(args) > 1 {
		return fmt.Errorf("there is one key, but %d were given; quote a key or value that has spaces", len(args))
	}
	return nil
}

func (o *operation) run(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("field") && !slices.Contains(answerFieldNames(), o.field) {
		return fmt.Errorf("--field: %q is not one of %s", o.field, strings.Join(answerFieldNames(), ", "))
	}
	badNames := envflag.CheckNames(cmd.Flags(), args...)
	if badNames != nil && o.createsRecords() {
		return badNames
	}
	op, err := o.read(cmd.Flags(), args, cmd.InOrStdin())
	if err != nil {
		return err
	}
	if err := checkNoJobRuns(op); err != nil {
		return err
	}
	mayCreate := o.kind == wire.Op_CLAIM || o.kind == wire.Op_MARK
	return o.store.use(cmd, mayCreate, func(store *api.Store) error {
		answer, err := store.Do(cmd.Context(), op)
		if err != nil {
			return err
		}
		if badNames != nil && answer.Record.State == api.StateAbsent {
			return badNames // It may well have run, under the name that was meant.
		}
		if err := o.print(cmd, answer); err != nil {
			return fault.Unknown("the outcome was %s, but could not be printed: %w", answer.Outcome, err)
		}
		return exitFor(answer.Outcome)
	})
}

// checkNoJobRuns refuses to free a key of `onceward run` whose job is still alive on
// this machine. Most grants have no job, so one that cannot be looked for passes.
func checkNoJobRuns(op api.Op) error {
	var grant once.Grant
	switch op := op.(type) {
	case api.Release:
		grant = once.Grant{Namespace: op.Namespace, Key: op.Key, Token: op.Token}
	case api.Reopen:
		grant = once.Grant{Namespace: op.Namespace, Key: op.Key, Token: op.Token}
	}
	if grant.Token == 0 {
		return nil
	}
	grant.Namespace = cmp.Or(grant.Namespace, api.DefaultNamespace)
	survey, _ := job.TakeSurvey()
	if alive := survey.Alive(grant); alive != "" {
		return failed(fmt.Errorf("nothing was released, because the key's job is still running on this machine, as %s", alive))
	}
	return nil
}

func (o *operation) read(flags *pflag.FlagSet, args []string, stdin io.Reader) (_ api.Op, err error) {
	op := wire.Op{Op: o.kind}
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
	return op.API(), nil
}

// given reports whether a field has a value. One that vouches for a single call counts
// only on the command line, since a variable may have been set for other commands.
func (o *operation) given(flags *pflag.FlagSet, field string) bool {
	if field == "reconcile" || o.kind == wire.Op_REOPEN && field != "namespace" {
		return envflag.OnCommandLine(flags, flagFor(field))
	}
	return flags.Changed(flagFor(field))
}

// readResult returns --result, or what is in --result-file. The file is decoded if it
// is to be text, and otherwise gives its exact bytes.
func readResult(flags *pflag.FlagSet, from io.Reader, asText bool) ([]byte, error) {
	if !flags.Changed("result-file") {
		text, _ := flags.GetString("result")
		if compact, isJSON := httpapi.Compact([]byte(text)); isJSON {
			return compact, nil // as the HTTP API stores it
		}
		if asText {
			return textfile.Decode([]byte(text)), nil // "$(cat FILE)" keeps a byte order mark.
		}
		return []byte(text), nil
	}
	if path, _ := flags.GetString("result-file"); path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("--result-file: %w", err)
		}
		defer f.Close()
		from = f
	}
	if asText {
		from = textfile.NewReader(from)
	}
	result, err := io.ReadAll(io.LimitReader(from, api.MaxResultBytes+1))
	if err != nil {
		return nil, fmt.Errorf("--result-file: %w", err)
	}
	if len(result) > api.MaxResultBytes {
		return nil, fault.New(api.TooLarge, "result: over the limit of %d bytes", api.MaxResultBytes)
	}
	return result, nil
}

func (o *operation) print(cmd *cobra.Command, answer api.Answer) (err error) {
	switch w := cmd.OutOrStdout(); {
	case o.field == "token" && exitFor(answer.Outcome) != exitOK:
		// The token in a refusal is the holder's. A script that missed the exit code
		// would take it for its own, and settle somebody else's grant with it.
		fmt.Fprintf(cmd.ErrOrStderr(), "onceward: no token, since the outcome is %s: %s\n", display.Printable(string(answer.Outcome)), advice(o.kind, answer.Outcome))
	case o.store.json:
		err = display.JSON(w, httpapi.AnswerOf(answer))
	case o.field != "":
		err = printField(w, answer, o.field)
	default:
		err = printAnswer(w, o.kind, answer)
	}
	return err
}
