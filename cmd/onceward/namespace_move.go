package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/fault"
)

const stepsOfAMove = `To move a namespace to a store of its own, with the admin role on both:
  1. On the old store:  onceward namespace close NAMESPACE --until-idle 5m
                        onceward backup FILE
  2. Run onceward restore FILE --namespace NAMESPACE --data DIR, and start the new store on DIR.
  3. On the new store:  onceward namespace ticket NAMESPACE
     On the old store:  onceward namespace hand-over NAMESPACE --ticket TICKET
     On the new store:  onceward namespace open NAMESPACE --receipt RECEIPT
  4. Once that has succeeded, restart the namespace's clients with the new addresses.
  5. On the old store:  onceward purge --namespace NAMESPACE --moved
Until the hand-over, namespace open on the old store calls the move off.`

// moveCommand is one step of a move.
type moveCommand struct {
	storeFlags
	move      api.Move
	untilIdle time.Duration
}

func newMoveCommands() []*cobra.Command {
	var closing, ticket, handOver, opening, disown moveCommand
	commands := []*cobra.Command{
		closing.command(api.MoveClose, "close NAMESPACE", "Begin to move a namespace: grant none of its keys any more",
			`Close a namespace. Its holders can finish, and its lookups and replays work, but nothing is granted.`),
		ticket.command(api.MoveTicket, "ticket NAMESPACE", "Print the new store's ticket for a namespace that is moving",
			`Print the ticket of the store that a namespace was restored into. If that is served without --peers,
or is opened with --data, it becomes a standalone store for good.`),
		handOver.command(api.MoveHandOver, "hand-over NAMESPACE --ticket TICKET", "Give a closed namespace to the new store, and print the receipt",
			`Give up a closed namespace for good, and print the receipt. This is refused if the namespace has changed
since the backup, or has gone to another store. If you lose the receipt, run the command again.`),
		opening.command(api.MoveOpen, "open NAMESPACE [--receipt RECEIPT]", "Finish a move on the new store, or call it off on the old one",
			`Let a store grant the keys of a namespace: the new store with the receipt, or the old one without.

With --take-from, the store takes the namespace without its owner's consent. Use that only if no other
store can grant its keys any more. ANY KEY THAT HAS RUN ELSEWHERE CAN THEN RUN AGAIN, unless you mark it.
So the whole store then pauses until onceward resume, unless no move has ever named the namespace in it.`),
		disown.command(api.MoveDisown, "disown NAMESPACE --owner ID", "Refuse a namespace for good, because another store has it",
			`Tell a store that another one has a namespace, which must be closed or arriving here. The store then refuses
its calls, and its records can be purged with --moved. This gives no receipt, so it is no step of an ordinary
move. Use it on the copy of a move that was called off, or on a store that was restored from before a move.`),
	}
	timeoutVar(commands[0].Flags(), &closing.untilIdle, "until-idle", 0, "then wait, for up to this long, until no record is pending")
	commands[2].Flags().StringVar(&handOver.move.Ticket, "ticket", "", "the `TICKET` that the new store printed")
	commands[3].Flags().StringVar(&opening.move.Receipt, "receipt", "", "the `RECEIPT` that the old store printed")
	commands[3].Flags().StringVar(&opening.move.TakeFrom, "take-from", "", "the `ID` of the owner, which namespace list shows")
	commands[4].Flags().StringVar(&disown.move.Owner, "owner", "", "the `ID` of the store that has the namespace, which its status shows")
	envflag.CommandLineOnly(commands[2].Flags(), "ticket")
	envflag.CommandLineOnly(commands[3].Flags(), "receipt", "take-from")
	envflag.CommandLineOnly(commands[4].Flags(), "owner")
	return commands
}

func (m *moveCommand) command(action api.MoveAction, use, short, long string) *cobra.Command {
	m.move.Action = action
	cmd := &cobra.Command{Use: use, Short: short, Long: long + "\n\n" + stepsOfAMove, Args: oneArgument("the namespace"), RunE: m.run}
	m.register(cmd, api.DefaultTimeout)
	return cmd
}

func (m *moveCommand) run(cmd *cobra.Command, args []string) error {
	m.move.Namespace = args[0]
	// An unset variable in a script must not turn the opening of the new store into calling the move off.
	if m.move.Action == api.MoveOpen {
		if err := notEmpty(cmd.Flags(), "receipt", "take-from"); err != nil {
			return err
		}
	}
	if err := envflag.CheckNames(cmd.Flags(), args...); err != nil {
		return err
	}
	return m.use(cmd, false, func(store *api.Store) error {
		moved, err := store.Admin().Move(cmd.Context(), m.move)
		if err == nil && m.untilIdle > 0 {
			err = m.awaitIdle(cmd.Context(), store)
		}
		if err != nil {
			return err
		}
		switch w := cmd.OutOrStdout(); {
		case m.json:
			err = display.JSON(w, moved)
		case moved.Ticket+moved.Receipt != "":
			_, err = fmt.Fprintln(w, moved.Ticket+moved.Receipt)
		default:
			_, err = fmt.Fprintf(w, "The namespace %q is %s.\n", moved.Namespace, moved.Stage)
		}
		if err != nil {
			return fault.With(err, api.AppliedUnknown)
		}
		return nil
	})
}

// awaitIdle waits for the holders, each of whose writes would make an earlier backup useless.
func (m *moveCommand) awaitIdle(ctx context.Context, store *api.Store) error {
	for end := time.Now().Add(m.untilIdle); ; backoff.Sleep(ctx, 100*time.Millisecond) {
		page, err := store.Namespaces(ctx, api.Namespaces{Namespace: m.move.Namespace})
		if err != nil {
			return fault.With(err, api.AppliedUnknown)
		}
		pending := page.Namespaces[0].Open - page.Namespaces[0].InDoubt
		if pending == 0 {
			return nil
		}
		if time.Now().After(end) {
			return fault.Unknown("the namespace is closed, but still has %s; wait again, or call the move off with namespace open",
				english.Plural(int(pending), "pending record", ""))
		}
	}
}
