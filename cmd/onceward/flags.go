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
	{"addr", "local"},
	{"data", "local"},
	{"namespace", "all-namespaces"},
	{"result", "result-file"},
	{"json", "field"},
	{"scope-header", "single-tenant"},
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
