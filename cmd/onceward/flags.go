package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/internal/base/mangled"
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

// readEnvironment runs before every command. It completes the flags from their
// variables, and refuses any value that cannot be what the user meant.
func readEnvironment(flags *pflag.FlagSet) error {
	// Secrets come before names and settings, whose errors may repeat a value.
	if err := cmp.Or(readVariables(flags), checkSecrets(flags), checkSettings(flags)); err != nil || allowsStoredNames(flags) {
		return err
	}
	return checkNames(flags)
}

// readVariables sets the flags that were not given from their variables. An
// empty variable counts as unset.
func readVariables(flags *pflag.FlagSet) (err error) {
	settled := map[string]bool{"help": true, "version": true}
	flags.Visit(func(f *pflag.Flag) { settled[f.Name] = true })
	for _, pair := range alternatives {
		if settled[pair[0]] || settled[pair[1]] {
			settled[pair[0]], settled[pair[1]] = true, true
		}
	}
	environ := os.Environ()
	flags.VisitAll(func(f *pflag.Flag) {
		if settled[f.Name] {
			return
		}
		err = errors.Join(err, mangled.CheckVariable(environ, variableFor(f.Name)))
		if value := os.Getenv(variableFor(f.Name)); value != "" {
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
	if f.Value.Type() == "bool" {
		value = strings.TrimSpace(value)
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

// valuesOf returns each value that a flag was given, as text.
func valuesOf(f *pflag.Flag) []string {
	if list, ok := f.Value.(pflag.SliceValue); ok {
		return list.GetSlice()
	}
	return []string{f.Value.String()}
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
