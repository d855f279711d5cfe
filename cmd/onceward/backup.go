package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/base/atomicfile"
)

const backupTimeout = 30 * time.Second

func newBackup() *cobra.Command {
	var flags storeFlags
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the whole store to a file, while it serves",
		Long: `Write a consistent copy of the whole store to a file, while the store goes on serving.

FILE must not exist yet, and appears only once the backup is complete and its checksums have been
verified. Give - for standard output. A backup is not encrypted and holds every result, so protect
it as you do the store.`,
		Example: `  onceward backup "onceward-$(date +%F-%H%M).backup"
  onceward backup - | zstd > onceward.backup.zst`,
		Args: oneArgument("the FILE to write"),
		RunE: func(cmd *cobra.Command, args []string) error { return runBackup(cmd, &flags, args[0]) },
	}
	flags.registerStore(cmd, backupTimeout, "give up if the backup has not begun, or has made no progress, for this long")
	jsonVar(cmd, &flags.json)
	envflag.AllowStoredNames(cmd)
	return cmd
}

func runBackup(cmd *cobra.Command, flags *storeFlags, path string) error {
	_, statErr := os.Lstat(path)
	switch {
	case path == "":
		return errors.New("the name of the file is empty")
	case path == "-" && (flags.json || display.IsTerminal(cmd.OutOrStdout())):
		return errors.New("with -, standard output is the backup; send it to a file or a program, without --json")
	case path != "-" && statErr == nil: // It may be the last backup of a store that has been lost.
		return fmt.Errorf("%s exists, and a backup overwrites nothing; choose a new name", path)
	}
	return flags.use(cmd, false, func(store *api.Store) (err error) {
		var summary api.Summary
		progress := display.NewProgress(cmd.ErrOrStderr(), "backing up", 0)
		write := func(w io.Writer) (err error) {
			defer progress.End()
			summary, err = store.Admin().Backup(cmd.Context(), io.MultiWriter(w, progress))
			return err
		}
		out := cmd.OutOrStdout()
		if path == "-" {
			display.KeepPrivate(out)
			err = write(out)
			out = cmd.ErrOrStderr()
		} else {
			err = atomicfile.Write(path, 0o600, write)
		}
		if err != nil {
			return failed(err)
		}
		return printSummary(out, flags.json, "Backed up", summary)
	})
}

// printSummary describes the records that a command has handled. Its sentence begins with did, such
// as "Backed up".
func printSummary(w io.Writer, asJSON bool, did string, s api.Summary) error {
	if asJSON {
		return failed(display.JSON(w, s))
	}
	records := humanize.Comma(int64(s.Records)) + " " + english.PluralWord(s.Records, "record", "")
	if s.Cluster != "" {
		records += " of cluster " + display.Printable(s.Cluster)
	}
	_, err := fmt.Fprintf(w, "%s %s, up to entry %d at %s.\n", did, records, s.Index, cmp.Or(display.Time(s.Now), "no time"))
	return failed(err)
}
