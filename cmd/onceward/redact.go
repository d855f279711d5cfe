package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/erasure"
)

const waitHelp = "return only once the bytes are in no file of any node that answers"

type redactCommand struct {
	storeFlags
	many  api.RedactMany
	scope scopeFlag
	wait  bool
}

func newRedact() *cobra.Command {
	var r redactCommand
	cmd := &cobra.Command{
		Use:   "redact (KEY | --prefix TEXT | --scope SCOPE [KEY])",
		Short: "Erase results and notes, and keep the keys from running again",
		Long: `Erase the results and the notes of keys, in their records and in their history.

Each key still bars a second run, and a guard tells its retry "done, result not kept". Keys, steps and
fingerprints are not erased. A key that is still open may be given a result afterwards. If a guard has
copied a result to fresh keys that repeated its call, it is erased under all of them.

No call returns the data once the command has ended. The bytes leave the store's files within a day,
or with --wait before the command ends. Backups keep them.

` + erasure.ExitHelp,
		Example: `  onceward redact pay-7 --namespace payments
  onceward redact --namespace payments --prefix customer-42/ --wait
  onceward redact --namespace http --scope 'X-Account-Id: 42'`,
		Args: oneKeyAtMost,
		RunE: r.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&r.many.Namespace, "namespace", "", fieldHelp["namespace"])
	flags.StringVar(&r.many.Prefix, "prefix", "", "redact every key that starts with `TEXT`")
	r.scope.register(cmd, "redact all that a guard has stored for this `SCOPE`, or only its KEY")
	flags.BoolVar(&r.wait, "wait", false, waitHelp)
	envflag.CommandLineOnly(flags, "prefix", "wait")
	r.register(cmd, api.DefaultTimeout)
	envflag.AllowStoredNames(cmd)
	return cmd
}

func (r *redactCommand) run(cmd *cobra.Command, args []string) error {
	flags := cmd.Flags()
	if flags.Changed("prefix") == (len(args)+len(r.scope) > 0) {
		return errors.New("give a KEY, a --scope or both, or else a --prefix")
	}
	if err := cmp.Or(notEmpty(flags, "namespace", "prefix"), r.scope.check()); err != nil {
		return err
	}
	r.many.Scope = r.scope.text()
	return r.use(cmd, false, func(store *api.Store) error {
		job := erasure.New(store, cmd.ErrOrStderr(), "redacting")
		err := job.Run(func(cursor string) (api.Erased, error) {
			if len(args) == 1 {
				return r.redactKey(cmd, store, args[0])
			}
			r.many.Cursor = cursor
			return store.RedactMany(cmd.Context(), r.many)
		})
		if err == nil && job.Records == 0 { // A mangled name may be why nothing was found.
			err = envflag.CheckNames(flags, append(append(args, r.many.Prefix), r.scope...)...)
		}
		if err != nil {
			return err
		}
		return finishErasure(cmd, job, r.wait, r.json, r.summary(job))
	})
}

func (r *redactCommand) redactKey(cmd *cobra.Command, store *api.Store, key string) (erased api.Erased, _ error) {
	for _, key := range r.scope.stored().Keys(key) {
		answer, err := store.Redact(cmd.Context(), api.Redact{Namespace: r.many.Namespace, Key: key})
		if err != nil {
			return erased, err
		}
		if answer.Record.State != api.StateAbsent {
			erased.Records++
		}
		if !answer.Record.LeaseUntil.IsZero() {
			erased.Open++
		}
	}
	return erased, nil
}

func (r *redactCommand) summary(job *erasure.Job) string {
	namespace := cmp.Or(r.many.Namespace, api.DefaultNamespace)
	if job.Records == 0 {
		return fmt.Sprintf("NO RECORD MATCHES in the namespace %q, so at most the history and the copies of expired keys were redacted. See list for the keys.", namespace)
	}
	text := fmt.Sprintf("Redacted %s in the namespace %q, with the history and any copies under other keys.", english.Plural(job.Records, "record", ""), namespace)
	if job.Open > 0 {
		text += fmt.Sprintf(" %s still open, and may be given a result; redact again once settled.", english.Plural(job.Open, "is", "are"))
	}
	return text
}

// finishErasure says what has been erased, and waits for the scrub if asked to.
func finishErasure(cmd *cobra.Command, job *erasure.Job, wait, asJSON bool, summary string) error {
	if !asJSON {
		fmt.Fprintln(cmd.OutOrStdout(), summary)
	}
	if wait {
		if err := job.AwaitScrub(cmd.Context()); err != nil {
			return err
		}
	}
	err := job.Print(cmd.OutOrStdout(), asJSON)
	if err == nil && len(job.Silent) > 0 {
		return exitStatus(erasure.ExitSilent)
	}
	return failed(err)
}
