package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/erasure"
)

type purgeCommand struct {
	storeFlags
	namespace        string
	yes, wait, moved bool
}

func newPurge() *cobra.Command {
	var p purgeCommand
	cmd := &cobra.Command{
		Use:   "purge --namespace NAMESPACE [--yes]",
		Short: "Delete every record of a namespace, so that its keys can run again",
		Long: `Delete every record of a namespace, even those that are pending or in doubt. THEIR KEYS CAN THEN
RUN AGAIN. To erase the data and keep that protection, use redact instead.

The command says how many records there are, and asks you to confirm. It needs the admin role. A key
that is granted after you have confirmed is left alone. The policy stays, and so does the history,
without its notes and digests.

The bytes leave the store's files within a day, or with --wait before the command ends. Backups keep them.

` + erasure.ExitHelp,
		Example: "  onceward purge --namespace load-test --yes --wait",
		Args:    cobra.NoArgs,
		RunE:    p.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&p.namespace, "namespace", "", "the `NAMESPACE` to empty; no variable sets this flag")
	flags.BoolVar(&p.yes, "yes", false, "do not ask; no variable sets this flag")
	flags.BoolVar(&p.moved, "moved", false, "delete only the old copy of a namespace that was handed over, without asking; no variable sets this flag")
	flags.BoolVar(&p.wait, "wait", false, waitHelp)
	envflag.CommandLineOnly(flags, "namespace", "yes", "wait", "moved")
	p.register(cmd, api.DefaultTimeout)
	envflag.AllowStoredNames(cmd)
	return cmd
}

func (p *purgeCommand) run(cmd *cobra.Command, _ []string) error {
	if err := notEmpty(cmd.Flags(), "namespace"); err != nil {
		return err
	}
	if p.namespace == "" {
		return errors.New("--namespace: required")
	}
	return p.use(cmd, false, func(store *api.Store) error {
		page, err := store.Namespaces(cmd.Context(), api.Namespaces{Namespace: p.namespace})
		if err == nil {
			err = p.confirm(cmd, page.Namespaces[0])
		}
		if err != nil {
			return err
		}
		job := erasure.New(store, cmd.ErrOrStderr(), "purging")
		job.Expect(page.Namespaces[0].Records)
		err = job.Run(func(cursor string) (api.Erased, error) {
			return store.Admin().Purge(cmd.Context(), api.Purge{Namespace: p.namespace, Cursor: cursor})
		})
		if err != nil {
			return err
		}
		return finishErasure(cmd, job, p.wait, p.json,
			fmt.Sprintf("Deleted %s in the namespace %q. %s", english.Plural(job.Records, "record", ""), p.namespace, afterPurge(page.Namespaces[0])))
	})
}

func afterPurge(n api.Namespace) string {
	if n.Stage == api.StageElsewhere {
		return "No key can run again, because the namespace belongs to the store " + n.Owner + "."
	}
	return "Their keys can run again."
}

func (p *purgeCommand) confirm(cmd *cobra.Command, n api.Namespace) error {
	if n.Records == 0 { // A mangled name may be why.
		if err := envflag.CheckNames(cmd.Flags()); err != nil {
			return err
		}
	}
	warning := fmt.Sprintf("The namespace %q has %s, of which %d pending or in doubt, and all would be deleted. %s",
		n.Name, english.Plural(int(n.Records), "record", ""), n.Open, afterPurge(n))
	switch {
	case p.moved && n.Stage != api.StageElsewhere:
		return fmt.Errorf("--moved: nothing was deleted, because the namespace %q is %s in this store; name the store that handed it over", n.Name, n.Stage)
	case p.yes || p.moved:
		return nil
	case !display.IsTerminal(cmd.InOrStdin()):
		return fmt.Errorf("nothing was deleted. %s To confirm, give --yes", warning)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s\nTo confirm, type the namespace: ", warning)
	typed := make(chan string, 1) // A read cannot be interrupted, and Ctrl-C only ends the context.
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		typed <- strings.TrimSpace(line)
	}()
	select {
	case name := <-typed:
		if name == strings.TrimSpace(n.Name) {
			return nil
		}
	case <-cmd.Context().Done():
	}
	return failed(errors.New("that was not confirmed, so nothing was deleted"))
}
