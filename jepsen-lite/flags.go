package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/trial"
)

const (
	// A run cannot be longer, because its history is kept in memory and the workload's long TTLs
	// must outlast it.
	shortestRun, longestRun = 2 * time.Second, 10 * time.Minute

	mostTeams           = 64
	defaultOut          = "jepsen-out"
	defaultCheckTimeout = 2 * time.Minute
)

// options are the flags that the commands share.
type options struct{ trial.Order }

func newOptions(simulated bool) *options {
	return &options{trial.Order{Setup: history.Setup{Simulated: simulated, Nodes: 3, Teams: 1}}}
}

// funcFlag is a [pflag.Value] that passes the flag's text to a function.
type funcFlag struct {
	text, kind string
	parse      func(string) error
}

func (f *funcFlag) String() string        { return f.text }
func (f *funcFlag) Type() string          { return f.kind }
func (f *funcFlag) Set(text string) error { return f.parse(strings.TrimSpace(text)) }

// numberVar defines a flag that takes a decimal number. pflag's own would read the seed 010 as
// octal.
func numberVar(flags *pflag.FlagSet, name, shown, usage string, set func(uint64) error) {
	flags.Var(&funcFlag{shown, "N", func(text string) error {
		number, err := strconv.ParseUint(text, 10, 53) // A JSON number is exact only up to 53 bits.
		if err != nil {
			return errors.New("must be a whole number, from 0 to 2^53-1")
		}
		return set(number)
	}}, name, usage)
}

func checkRange(n, most uint64) error {
	if n < 1 || n > most {
		return fmt.Errorf("must be from 1 to %d", most)
	}
	return nil
}

func (o *options) registerJudging(flags *pflag.FlagSet) {
	flags.SortFlags = false
	o.CheckTimeout = defaultCheckTimeout
	flags.Var(duration.Flag{Into: &o.CheckTimeout, Least: time.Millisecond, Most: 24 * time.Hour}, "check-timeout",
		"fail if the search for a legal order takes longer")
}

func (o *options) registerRunning(flags *pflag.FlagSet, length time.Duration) {
	o.Duration = length
	flags.Var(duration.Flag{Into: &o.Duration, Least: shortestRun, Most: longestRun}, "duration", "start faults for this long")
	o.Seed = rand.Uint64N(1e6)
	numberVar(flags, "seed", "random", "draw the faults and the workload from this", func(n uint64) error { o.Seed = n; return nil })
	o.LogStore = "both"
	flags.Var(&funcFlag{o.LogStore, "NAME", func(text string) error {
		o.LogStore = strings.ToLower(text)
		if !slices.Contains([]string{"bolt", "pebble", "both"}, o.LogStore) {
			return errors.New("must be bolt, pebble or both")
		}
		return nil
	}}, "log-store", "bolt, pebble, or both, under which the nodes alternate")
	flags.StringVar(&o.Out, "out", defaultOut, "write the reports, histories and logs in `DIR`")
	o.registerJudging(flags)
}

func (o *options) registerCluster(flags *pflag.FlagSet, nodes, teams string) {
	o.Faults = history.FaultKinds(o.Simulated)
	numberVar(flags, "nodes", nodes, "3 or 5", func(n uint64) error {
		o.Nodes = int(n)
		if n != 3 && n != 5 {
			return errors.New("must be 3 or 5")
		}
		return nil
	})
	if o.Simulated {
		numberVar(flags, "teams", teams, "run this many sets of 24 callers, each on keys of its own", func(n uint64) error {
			o.Teams = int(n)
			return checkRange(n, mostTeams)
		})
	}
	var lists []string // The flag may be repeated.
	flags.Var(&funcFlag{"all", "LIST", func(text string) (err error) {
		lists = append(lists, text)
		o.Faults, err = o.parseFaults(strings.Join(lists, ","))
		return err
	}}, "faults", "all, none, or some of "+join(history.FaultKinds(o.Simulated), ","))
}

// parseFaults returns the kinds in their usual order, so that a seed's schedule
// does not depend on how they were typed.
func (o *options) parseFaults(text string) ([]history.FaultKind, error) {
	all := history.FaultKinds(o.Simulated)
	names := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	switch strings.Join(names, ",") {
	case "all":
		return all, nil
	case "none":
		return nil, nil
	case "":
		return nil, errors.New("must not be empty; for a run without faults, say none")
	}
	for _, name := range names {
		if !slices.Contains(all, history.FaultKind(name)) {
			if slices.Contains(history.FaultKinds(true), history.FaultKind(name)) {
				return nil, fmt.Errorf("only `jepsen-lite sim` has the fault %s", name)
			}
			return nil, fmt.Errorf("%.40q is not a fault; give all, none, or some of %s", name, join(all, ","))
		}
	}
	return slices.DeleteFunc(all, func(kind history.FaultKind) bool { return !slices.Contains(names, string(kind)) }), nil
}

// join is [strings.Join] for the names of faults or checks.
func join[Name ~string](names []Name, separator string) string {
	var texts []string
	for _, name := range names {
		texts = append(texts, string(name))
	}
	return strings.Join(texts, separator)
}

func makeOut(dir string) error {
	if dir == "" {
		return errors.New("--out: must not be empty")
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	return nil
}
