package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/internal/duration"
)

// alternatives are pairs of flags that exclude each other. One on the command
// line also overrides the other's variable.
var alternatives = [][2]string{
	{"addr", "data"},
	{"namespace", "all-namespaces"},
	{"result", "result-file"},
	{"json", "field"},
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
		variable := "ONCEWARD_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !settled[f.Name] {
			if bad := flags.Set(f.Name, value); bad != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variable, bad))
			}
		}
	})
	for _, pair := range alternatives {
		if flags.Changed(pair[0]) && flags.Changed(pair[1]) {
			err = errors.Join(err, fmt.Errorf("--%s and --%s: give one, not both", pair[0], pair[1]))
		}
	}
	return err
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
