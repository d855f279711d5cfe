package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/duration"
	"github.com/onceward/onceward/raftfsm"
)

// alternatives are pairs of flags that exclude each other. One on the command
// line also overrides the other's variable.
var alternatives = [][2]string{
	{"addr", "data"},
	{"addr", "local"},
	{"data", "local"},
	{"namespace", "all-namespaces"},
	{"result", "result-file"},
	{"json", "field"},
	{"ran", "did-not-run"},
	{"token", "file"},
	{"scope-header", "single-tenant"},
	{"access-token", "access-token-file"},
	{"namespaces", "all-namespaces"},
}

// readEnvironment sets the flags that were not given from their variables. An
// empty variable counts as unset.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	settled := map[string]bool{"help": true, "version": true}
	flags.Visit(func(f *pflag.Flag) { settled[f.Name] = true })
	for _, pair := range alternatives {
		if settled[pair[0]] || settled[pair[1]] {
			settled[pair[0]], settled[pair[1]] = true, true
		}
	}
	flags.VisitAll(func(f *pflag.Flag) {
		if value := os.Getenv(variableFor(f.Name)); value != "" && !settled[f.Name] {
			err = errors.Join(err, setFromVariable(flags, f, value))
		}
	})
	for _, pair := range alternatives {
		if flags.Changed(pair[0]) && flags.Changed(pair[1]) {
			err = errors.Join(err, fmt.Errorf("%s and %s: give one, not both", sourceOf(flags, pair[0]), sourceOf(flags, pair[1])))
		}
	}
	return err
}

// fromVariable annotates a flag that its variable has set.
const fromVariable = "from variable"

func setFromVariable(flags *pflag.FlagSet, f *pflag.Flag, value string) error {
	if f.Name == "attempt" {
		return fmt.Errorf("%s: calls that share an attempt are all granted; give --attempt to one call instead", variableFor(f.Name))
	}
	if err := flags.Set(f.Name, value); err != nil {
		return fmt.Errorf("%s: %w", variableFor(f.Name), err)
	}
	return flags.SetAnnotation(f.Name, fromVariable, []string{"true"})
}

func variableFor(flag string) string {
	return "ONCEWARD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// sourceOf names a flag as the user gave it.
func sourceOf(flags *pflag.FlagSet, flag string) string {
	if flags.Lookup(flag).Annotations[fromVariable] != nil {
		return variableFor(flag)
	}
	return "--" + flag
}

// flagFor returns the name of the flag for a field of the API.
func flagFor(field string) string { return strings.ReplaceAll(field, "_", "-") }

// splitList splits a flag's list at commas and spaces.
func splitList(values []string) (items []string) {
	for _, value := range values {
		items = append(items, strings.Fields(strings.ReplaceAll(value, ",", " "))...)
	}
	return items
}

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
	return unlessZero(uint64(*b), func(size uint64) string { return strings.ReplaceAll(humanize.IBytes(size), " ", "") })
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

// typed reports whether a flag was on the command line. A variable is set for
// many commands, so one that does not apply is no mistake.
func typed(flags *pflag.FlagSet, name string) bool {
	return flags.Changed(name) && flags.Lookup(name).Annotations[fromVariable] == nil
}

// notEmpty refuses a flag that was given nothing, as by a variable that is not set.
// Its default, or the next flag as its value, could switch a guard off.
func notEmpty(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		switch f := flags.Lookup(name); {
		case !f.Changed:
		case strings.TrimSpace(f.Value.String()) == "":
			return fmt.Errorf("--%s: must not be empty", name)
		case strings.HasPrefix(f.Value.String(), "--"):
			return fmt.Errorf("--%s: its value is missing, and it would take %.40q for one", name, f.Value)
		}
	}
	return nil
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

func dirVar(cmd *cobra.Command, into *string, initial, usage string) {
	*into = initial
	cmd.Flags().Var((*dirFlag)(into), "data", usage)
	_ = cmd.MarkFlagDirname("data")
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
