package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

const (
	memberTimeout = 15 * time.Second
	memberPoll    = 200 * time.Millisecond
)

func newMember() *cobra.Command {
	return newGroup("member", "List, add, move and remove a cluster's members", `List, add, move and remove a cluster's members, while it serves.

Each of these commands needs a quorum. You do not need them for a node that has only lost its
directory: start it with an empty one at the same address, and it replaces the old member.`,
		onMembers(&cobra.Command{Use: "list", Short: "List the members, and how each is doing", Args: cobra.NoArgs},
			func(cmd *cobra.Command, admin *api.Admin, _ []string) ([]api.Member, error) {
				return admin.Members(cmd.Context())
			}),
		onMembers(&cobra.Command{
			Use: "add NAME=HOST:PORT", Short: "Admit a running node, and wait until it has a vote",
			Long: `Admit a running node, and wait until it has a vote.

First start the node on an empty directory, with the members and itself in its --peers. It gets a
vote once it has caught up, even if this command is interrupted.

Every member's --peers must list a majority of the members, counting the new one. If some member's
does not, nothing changes, and the error says which node to restart with which list.`,
			Example: "  onceward member add n4=10.0.0.4:7401", Args: cobra.RangeArgs(1, 2),
		}, placeMember((*api.Admin).AddMember)),
		onMembers(&cobra.Command{
			Use: "move NAME=HOST:PORT", Short: "Give a member a new address",
			Long: `Give a member a new address, without restarting the others.

First start the node at the new address, with that address in its --peers. With its old directory,
it remains the same member. With an empty directory, it joins as a new member in place of the old
one, and this command waits until it has a vote.`,
			Example: "  onceward member move n3=10.0.0.7:7401", Args: cobra.RangeArgs(1, 2),
		}, placeMember((*api.Admin).MoveMember)),
		onMembers(&cobra.Command{
			Use: "remove NAME", Short: "Remove a member, whether or not it is running",
			Long: `Remove a member, whether or not it is running.

This is refused if the remaining members would have no quorum, or if the --peers of any of them
would list less than a majority of them.

Stop the node afterwards, and empty its directory.`,
			Args: oneArgument("the member's NAME"),
		}, func(cmd *cobra.Command, admin *api.Admin, args []string) ([]api.Member, error) {
			return admin.RemoveMember(cmd.Context(), strings.TrimSpace(args[0]))
		}),
	)
}

type memberAction func(cmd *cobra.Command, admin *api.Admin, args []string) ([]api.Member, error)

// onMembers adds the store's flags to cmd, and makes cmd call act and print the members it returns.
func onMembers(cmd *cobra.Command, act memberAction) *cobra.Command {
	var flags storeFlags
	flags.registerStore(cmd, memberTimeout, "give up if the cluster, or a member that is being added or moved, is silent for this long")
	jsonVar(cmd, &flags.json)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return flags.use(cmd, false, func(store *api.Store) error {
			members, err := act(cmd, store.Admin(), args)
			if err != nil {
				return err
			}
			if countVoters(members) < 3 && cmd.Name() == "remove" {
				fmt.Fprintf(cmd.ErrOrStderr(), "onceward: with under three voters, the cluster survives the loss of none\n")
			}
			if flags.json {
				return failed(display.JSON(cmd.OutOrStdout(), httpapi.Members{Members: members}))
			}
			t := display.NewTable(cmd.OutOrStdout())
			printMembers(t, members)
			return failed(t.Flush())
		})
	}
	return cmd
}

// placeMember returns the action of add or move. It calls place with a name and an address, and
// then waits for the member to get its vote.
func placeMember(place func(*api.Admin, context.Context, string, string) ([]api.Member, error)) memberAction {
	return func(cmd *cobra.Command, admin *api.Admin, args []string) ([]api.Member, error) {
		words := strings.Fields(strings.Replace(strings.Join(args, " "), "=", " ", 1))
		if len(words) != 2 {
			return nil, errors.New("give one member as NAME=HOST:PORT, such as n4=10.0.0.4:7401")
		}
		if _, err := place(admin, cmd.Context(), words[0], words[1]); err != nil {
			return nil, err
		}
		return awaitVote(cmd, admin, words[0])
	}
}

// awaitVote waits until the named member answers and votes, and any old member of that name has
// been removed. It gives up once the member has been silent for --timeout.
func awaitVote(cmd *cobra.Command, admin *api.Admin, name string) ([]api.Member, error) {
	timeout, _ := duration.Parse(cmd.Flags().Lookup("timeout").Value.String())
	for lastPrinted, lastHeard := time.Now(), time.Now(); ; backoff.Sleep(cmd.Context(), memberPoll) {
		members, err := admin.Members(cmd.Context())
		if err != nil {
			return nil, fault.Unknown("%s has been admitted, but was not seen to get its vote: %s", name, fault.From(err).Detail)
		}
		named := slices.DeleteFunc(slices.Clone(members), func(m api.Member) bool { return m.Name != name })
		if len(named) == 0 {
			return nil, fault.Unknown("%s has been removed meanwhile", name)
		}
		newest := named[len(named)-1]
		answers := newest.Health != nil && !newest.Health.Silent
		if answers {
			lastHeard = time.Now()
		}
		switch {
		case len(named) == 1 && newest.Voter && answers:
			return members, nil
		case time.Since(lastHeard) > timeout:
			return nil, fault.Unknown("%s has been admitted, and has since fallen silent; start it again, or remove it", name)
		case time.Since(lastPrinted) >= display.ProgressInterval:
			lastPrinted = time.Now()
			fmt.Fprintln(cmd.ErrOrStderr(), "waiting:", display.Printable(healthOf(newest)))
		}
	}
}

func countVoters(members []api.Member) (voters int) {
	for _, m := range members {
		if m.Voter {
			voters++
		}
	}
	return voters
}

func healthOf(m api.Member) string {
	if m.Health == nil {
		return "unknown"
	}
	return cmp.Or(m.Health.Problem, "ok")
}

func printMembers(t display.Table, members []api.Member) {
	t.Row("MEMBER", "ID", "VOTER", "PEER ADDRESS", "CLIENT ADDRESS", "LAG", "HEALTH")
	for _, m := range members {
		lag := "-"
		if m.Health != nil {
			lag = strconv.FormatUint(m.Health.Lag, 10)
		}
		t.Row(m.Name, m.ID, strconv.FormatBool(m.Voter), cmp.Or(m.PeerAddress, "-"), cmp.Or(m.ClientAddress, "-"), lag, healthOf(m))
	}
}
