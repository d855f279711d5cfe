package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
)

// offlineFlags are the flags of check, restore and recover, which work on a data directory that no
// store has open.
type offlineFlags struct {
	data string
	json bool
}

func (o *offlineFlags) register(cmd *cobra.Command, usage string) {
	dirVar(cmd, &o.data, usage)
	jsonVar(cmd, &o.json)
}

// readBackup runs read on the file at path, or on standard input if that is "-".
func readBackup(cmd *cobra.Command, path, doing string, read func(io.Reader) (api.Summary, error)) (api.Summary, error) {
	in, size := cmd.InOrStdin(), int64(0)
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return api.Summary{}, failed(err)
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil {
			if info.IsDir() {
				return api.Summary{}, fmt.Errorf("%s is a directory, and not a backup; a data directory goes after --data", path)
			}
			size = info.Size()
		}
		in = f
	}
	progress := display.NewProgress(cmd.ErrOrStderr(), doing, size)
	defer progress.End()
	// A read of a file cannot be interrupted. Copying through a pipe lets a signal end the command
	// even if its input has stalled.
	stream, feed := io.Pipe()
	defer stream.Close()
	defer context.AfterFunc(cmd.Context(), func() { feed.CloseWithError(errors.New("interrupted")) })()
	go func() {
		_, err := io.Copy(feed, in)
		feed.CloseWithError(err)
	}()
	summary, err := read(io.TeeReader(stream, progress))
	if err != nil {
		return summary, failed(fmt.Errorf("%s %s: %w", doing, path, err))
	}
	return summary, nil
}

// build calls fill, which makes a store in o.data from old records, and describes that store.
func (o *offlineFlags) build(cmd *cobra.Command, did string, fill func() (api.Summary, error)) (api.Summary, error) {
	if o.data == "" {
		return api.Summary{}, errors.New("--data: required; it is the directory")
	}
	s, err := fill()
	if err != nil {
		return s, err
	}
	return s, printSummary(cmd.OutOrStdout(), o.json, did, s)
}

// makeStore is like build. It then says what the store does not know, and how to bring it into service.
func (o *offlineFlags) makeStore(cmd *cobra.Command, did string, fill func() (api.Summary, error)) error {
	s, err := o.build(cmd, did, fill)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), `
What the store answered after %s is not here.
%s

For a store that has no server, leave out step 1, mark with --data, and run: onceward resume --data %s
That makes it a standalone store for good.
`, cmp.Or(display.Time(s.Now), "its start"), stepsAfterLoss, display.Printable(display.ShellWord(o.data)))
	return nil
}
