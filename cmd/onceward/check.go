package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/base/backup"
	"github.com/onceward/onceward/raftfsm"
)

func newCheck() *cobra.Command {
	var flags offlineFlags
	cmd := &cobra.Command{
		Use:   "check (--data DIR | FILE)",
		Short: "Verify a data directory or a backup",
		Long: `Verify a backup, or a data directory whose store is stopped. The exit code is 1 if it is damaged.

Every record and checksum is read. In a directory, so are the indexes, the snapshot and the log.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var summary api.Summary
			switch {
			case len(args) == 1 && !envflag.OnCommandLine(cmd.Flags(), "data"):
				summary, err = readBackup(cmd, args[0], "checking", checkBackup)
			case len(args) == 0 && flags.data != "":
				summary, err = raftfsm.Check(cmd.Context(), flags.data)
				err = failed(err)
			default:
				err = errors.New("give --data DIR, or the FILE of a backup")
			}
			if err != nil {
				return err
			}
			return printSummary(cmd.OutOrStdout(), flags.json, "Found no damage in", summary)
		},
	}
	flags.register(cmd, "verify the directory `DIR`")
	envflag.AllowStoredNames(cmd)
	return cmd
}

func checkBackup(r io.Reader) (api.Summary, error) {
	head, end, err := backup.Verify(r)
	return api.Summary{Cluster: head.Cluster, Index: head.Index, Now: head.Now, Records: end.Records}, err
}
