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

Each needs a quorum. A node that has only lost its directory needs none of this: start it
empty at the same address, and it replaces itself.`,
		onMembers(&cobra.Command{Use: "list", Short: "List the members, and how each is doing", Args: cobra.NoArgs},
			func(cmd *cobra.Command, admin *api.Admin, _ []string) ([]api.Member, error) {
				return admin.Members(cmd.Context())
			}),
		onMembers(&cobra.Command{
			Use: "add NAME=HOST:PORT", Short: "Admit a running node, and wait until it has a vote",
			Long: `Admit a running node, and wait until it has a vote.

First start it on an empty directory, with the members and itself in its --peers. It gets a vote
once it has caught up, even if this command has been interrupted.

Every member's --peers must name a majority of the members, the new one counted. If one would not,
nothing changes, and the error says which node to restart with which list.`,
			Example: "  onceward member add n4=10.0.0.4:7401", Args: cobra.RangeArgs(1, 2),
		}, placeMember((*api.Admin).AddMember)),
		onMembers(&cobra.Command{
			Use: "move NAME=HOST:PORT", Short: "Give a member a new address",
			Long: `Give a member a new address, with no restart of the others.

First start it there, with that address in its --peers. On its old directory it goes on as it was.
On an empty one it replaces its old self, and this waits until it has a vote.`,
			Example: "  onceward member move n3=10.0.0.7:7401", Args: cobra.RangeArgs(1, 2),
		}, placeMember((*api.Admin).MoveMember)),
		onMembers(&cobra.Command{
			Use: "remove NAME", Short: "Take a member out, running or not",
			Long: `Take a member out, running or not. That is refused if the others would have no quorum,
or if the --peers of one of them would name under a majority of those that are left.

Stop the node afterwards, and empty its directory.`,
			Args: oneArgument("the member's NAME"),
		}, func(cmd *cobra.Command, admin *api.Admin, args []string) ([]api.Member, error) {
			return admin.RemoveMember(cmd.Context(), strings.TrimSpace(args[0]))
		}),
	)
}

type memberAction func(cmd *cobra.Command, admin *api.Admin, args []string) ([]api.Member, error)

// onMembers makes cmd act on a store, and print its members.
func onMembers(cmd *cobra.Command, act memberAction) *cobra.Command {
	var flags storeFlags
	flags.registerStore(cmd, memberTimeout, "give up if the cluster, or a member that is waited for, is silent for this long")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print JSON")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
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
				err = display.JSON(cmd.OutOrStdout(), httpapi.Members{Members: members})
				return failed(err)
			}
			t := display.NewTable(cmd.OutOrStdout())
			printMembers(t, members)
			return failed(t.Flush())
		})
	}
	return cmd
}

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

// awaitVote waits until the named member votes, and is the only one of that name.
func awaitVote(cmd *cobra.Command, admin *api.Admin, name string) ([]api.Member, error) {
	patience, _ := duration.Parse(cmd.Flags().Lookup("timeout").Value.String())
	for told, heard := time.Now(), time.Now(); ; backoff.Sleep(cmd.Context(), memberPoll) {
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
			heard = time.Now()
		}
		switch {
		case len(named) == 1 && newest.Voter && answers:
			return members, nil
		case time.Since(heard) > patience:
			return nil, fault.Unknown("%s has been admitted, and has since fallen silent; start it again, or remove it", name)
		case time.Since(told) >= display.ProgressInterval:
			told = time.Now()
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
