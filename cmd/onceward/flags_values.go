package main

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/proto/wire"
	"github.com/onceward/onceward/raftfsm"
)

// timeoutFlag is a positive duration, spelt as in the API.
type timeoutFlag time.Duration

func (t *timeoutFlag) Type() string   { return "duration" }
func (t *timeoutFlag) String() string { return duration.Format(time.Duration(*t)) }

func (t *timeoutFlag) Set(text string) error {
	d, err := duration.Parse(text)
	if err == nil && d <= 0 {
		err = errors.New("must be positive")
	}
	*t = timeoutFlag(d)
	return err
}

func timeoutVar(flags *pflag.FlagSet, into *time.Duration, name string, initial time.Duration, usage string) {
	*into = initial
	flags.Var((*timeoutFlag)(into), name, usage)
}

// waitFlag is the Wait of a once.Op, in which no wait at all is negative.
type waitFlag time.Duration

func (w *waitFlag) Type() string   { return "duration" }
func (w *waitFlag) String() string { return duration.Format(max(time.Duration(*w), 0)) }

func (w *waitFlag) Set(text string) error {
	if d, err := duration.Parse(text); strings.TrimSpace(text) == "0" || err == nil && d == 0 {
		*w = -1
		return nil
	}
	return (*timeoutFlag)(w).Set(text)
}

func waitVar(flags *pflag.FlagSet, into *time.Duration, usage string) {
	*into = once.DefaultWait
	flags.Var((*waitFlag)(into), "wait", usage)
}

// bytesFlag is a positive size, with or without a unit.
type bytesFlag int64

func (b *bytesFlag) Type() string { return "size" }

func (b *bytesFlag) String() string {
	return display.UnlessZero(uint64(*b), func(size uint64) string { return strings.ReplaceAll(humanize.IBytes(size), " ", "") })
}

func (b *bytesFlag) Set(text string) error {
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || size == 0 || size > math.MaxInt64 || strings.Contains(text, ",") { // 1,5G would be 15G
		return errors.New("must be a positive size, such as 500MB or 2GiB")
	}
	*b = bytesFlag(size)
	return nil
}

func minFreeVar(flags *pflag.FlagSet, into *int64, when string) {
	flags.Var((*bytesFlag)(into), "min-free-bytes", when+"refuse new keys while the disk has less than `SIZE` free (default 1GiB, or half of a smaller disk)")
}

// dirFlag is a data directory. It takes "~/" for the home directory, as a shell
// would have; a program's configuration goes through none.
type dirFlag string

func (d *dirFlag) Type() string   { return "string" }
func (d *dirFlag) String() string { return string(*d) }

func (d *dirFlag) Set(path string) error {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return err
		}
		path = filepath.Join(home, rest)
	}
	*d = dirFlag(path)
	return nil
}

// dirVar registers --data. Every command that names a store has that flag, and so
// gets --verbatim here.
func dirVar(cmd *cobra.Command, into *string, usage string) {
	cmd.Flags().Var((*dirFlag)(into), "data", usage)
	_ = cmd.MarkFlagDirname("data")
	envflag.RegisterVerbatim(cmd.Flags())
}

// clusterFlag is the id of a store, without the white space around it.
type clusterFlag string

func (f *clusterFlag) Type() string   { return "string" }
func (f *clusterFlag) String() string { return string(*f) }

func (f *clusterFlag) Set(text string) error {
	*f = clusterFlag(strings.TrimSpace(text))
	return wire.NotEmpty(string(*f)) // With no id, any store would be accepted.
}

// logStoreFlag is a log store's name, in any case.
type logStoreFlag raftfsm.LogStore

func (f *logStoreFlag) Type() string   { return "name" }
func (f *logStoreFlag) String() string { return string(*f) }

func (f *logStoreFlag) Set(text string) error {
	store := raftfsm.LogStore(strings.ToLower(strings.TrimSpace(text)))
	if store != raftfsm.Bolt && store != raftfsm.Pebble {
		return errors.New("must be bolt or pebble")
	}
	*f = logStoreFlag(store)
	return nil
}

func logStoreVar(cmd *cobra.Command, into *raftfsm.LogStore) {
	cmd.Flags().Var((*logStoreFlag)(into), "log-store", "keep a new node's Raft log in `NAME`: bolt (the default), or pebble, which is faster")
	names := []string{string(raftfsm.Bolt), string(raftfsm.Pebble)}
	_ = cmd.RegisterFlagCompletionFunc("log-store", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}
