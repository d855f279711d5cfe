package main

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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

// flagValue is a [pflag.Value] that is made of a parser and a formatter.
type flagValue[T any] struct {
	into     *T
	typeName string
	parse    func(string) (T, error)
	format   func(T) string
}

func (v flagValue[T]) Type() string   { return v.typeName }
func (v flagValue[T]) String() string { return v.format(*v.into) }

func (v flagValue[T]) Set(text string) (err error) {
	*v.into, err = v.parse(text)
	return err
}

func stringValue[T ~string](into *T, typeName string, parse func(string) (T, error)) pflag.Value {
	return flagValue[T]{into, typeName, parse, func(value T) string { return string(value) }}
}

// timeoutVar registers a flag for a positive duration, which is spelt as in the API.
func timeoutVar(flags *pflag.FlagSet, into *time.Duration, name string, initial time.Duration, usage string) {
	*into = initial
	flags.Var(flagValue[time.Duration]{into, "duration", parseTimeout, duration.Format}, name, usage)
}

func parseTimeout(text string) (time.Duration, error) {
	d, err := duration.Parse(text)
	if err == nil && d <= 0 {
		err = errors.New("must be positive")
	}
	return d, err
}

// waitVar registers --wait, for the Wait of a [once.Op]. The user writes 0 for no wait. That is
// stored as a negative duration, because a zero Wait means the default.
func waitVar(flags *pflag.FlagSet, into *time.Duration, usage string) {
	parse := func(text string) (time.Duration, error) {
		d, err := duration.Parse(text)
		if strings.TrimSpace(text) == "0" || err == nil && d == 0 {
			return -1, nil
		}
		return parseTimeout(text)
	}
	format := func(d time.Duration) string { return duration.Format(max(d, 0)) }
	*into = once.DefaultWait
	flags.Var(flagValue[time.Duration]{into, "duration", parse, format}, "wait", usage)
}

// sizeVar registers a flag for a positive number of bytes, with or without a unit.
func sizeVar(flags *pflag.FlagSet, into *int64, name, usage string) {
	parse := func(text string) (int64, error) {
		size, ok := parseSize(text)
		if !ok || size == 0 {
			return 0, errors.New("must be a positive size, such as 500MB or 2GiB")
		}
		return size, nil
	}
	format := func(size int64) string {
		return strings.ReplaceAll(display.UnlessZero(uint64(size), humanize.IBytes), " ", "")
	}
	flags.Var(flagValue[int64]{into, "size", parse, format}, name, usage)
}

func parseSize(text string) (size int64, ok bool) {
	bytes, err := humanize.ParseBytes(strings.TrimSpace(text))
	// ParseBytes drops commas, so it would read 1,5G as 15G.
	return int64(bytes), err == nil && bytes <= math.MaxInt64 && !strings.Contains(text, ",")
}

func minFreeVar(flags *pflag.FlagSet, into *int64, usagePrefix string) {
	sizeVar(flags, into, "min-free-bytes",
		usagePrefix+"refuse new keys while the disk has less than `SIZE` free (default 1GiB, or half of a smaller disk)")
}

// dirVar registers --data. It also registers --verbatim, because the commands that take names of
// stores and records are exactly those that have --data.
func dirVar(cmd *cobra.Command, into *string, usage string) {
	cmd.Flags().Var(stringValue(into, "string", expandHome), "data", usage)
	_ = cmd.MarkFlagDirname("data")
	envflag.RegisterVerbatim(cmd.Flags())
}

// expandHome expands a leading "~/". A path may come from the configuration of another program,
// such as an MCP client, and then no shell has expanded it.
func expandHome(path string) (string, error) {
	rest, ok := strings.CutPrefix(path, "~/")
	if !ok {
		return path, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, rest), err
}

// clusterVar registers --cluster. It refuses an empty id, which would accept any store.
func clusterVar(flags *pflag.FlagSet, into *string, usage string) {
	flags.Var(stringValue(into, "string", func(text string) (string, error) {
		id := strings.TrimSpace(text)
		return id, wire.NotEmpty(id)
	}), "cluster", usage)
}

// choiceVar registers a flag that takes one of choices, in upper or lower case.
func choiceVar[T ~string](cmd *cobra.Command, into *T, name, usage string, choices ...string) {
	cmd.Flags().Var(stringValue(into, "name", func(text string) (T, error) {
		choice := strings.ToLower(strings.TrimSpace(text))
		if !slices.Contains(choices, choice) {
			return "", errors.New("must be " + strings.Join(choices, " or "))
		}
		return T(choice), nil
	}), name, usage)
	completeWith(cmd, name, choices...)
}

func logStoreVar(cmd *cobra.Command, into *raftfsm.LogStore) {
	choiceVar(cmd, into, "log-store", "keep a new node's Raft log in `NAME`: pebble (the default), or bolt, which is slower",
		string(raftfsm.Bolt), string(raftfsm.Pebble))
}

// countVar registers a flag for a positive whole number.
func countVar(flags *pflag.FlagSet, into *int, name, usage string) {
	parse := func(text string) (int, error) {
		n, err := parseCount(text)
		if err == nil && n == 0 {
			err = errors.New("must be at least 1")
		}
		return n, err
	}
	flags.Var(flagValue[int]{into, "count", parse, strconv.Itoa}, name, usage)
}

// rateVar registers --rate, a whole number that may be zero and may end in "/s".
func rateVar(flags *pflag.FlagSet, into *int, usage string) {
	parse := func(text string) (int, error) { return parseCount(strings.TrimSuffix(strings.TrimSpace(text), "/s")) }
	flags.Var(flagValue[int]{into, "rate", parse, strconv.Itoa}, "rate", usage)
}

// parseCount reads 2500, 2_500, 2.5k or 2.5e3. It refuses two ambiguous spellings: a comma, which
// may be meant as a list, and a point with no multiplier, because 2.000 may mean two thousand.
func parseCount(text string) (int, error) {
	text = strings.NewReplacer("_", "", "k", "e3", "m", "e6").Replace(strings.ToLower(strings.TrimSpace(text)))
	n, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || n < 0 || n != math.Trunc(n) || strings.Contains(text, ".") && !strings.Contains(text, "e"):
		return 0, errors.New("must be one whole number, such as 64, 2500 or 10k")
	case n > math.MaxInt32:
		return 0, errors.New("is over the limit")
	}
	return int(n), nil
}
