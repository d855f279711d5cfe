// Package envflag sets flags from ONCEWARD_ variables, and refuses values that the user cannot have
// meant: those that an env file has mangled, and secrets in the wrong place.
//
// A flag on the command line always wins over its variable, and an empty variable counts as unset.
package envflag

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/internal/base/mangled"
)

// alternatives are pairs of flags that exclude each other. If one is on the command line, the
// other's variable is ignored.
var alternatives = [][2]string{
	{"addr", "data"},
	{"addr", "local"},
	{"data", "local"},
	{"namespace", "all-namespaces"},
	{"result", "result-file"},
	{"json", "field"},
	{"key-header", "key-json"},
	{"ran", "did-not-run"},
	{"ran", "failed"},
	{"failed", "did-not-run"},
	{"token", "file"},
	{"scope-header", "single-tenant"},
	{"access-token", "access-token-file"},
	{"namespaces", "all-namespaces"},
}

// Read sets the flags that were not given from their variables, and then checks all the values. It
// runs before every command.
func Read(flags *pflag.FlagSet) error {
	// An error about a secret takes precedence, because the other errors may repeat the value.
	err := cmp.Or(readVariables(flags), checkSecrets(flags), checkSettings(flags))
	if err != nil || allowsStoredNames(flags) {
		return err
	}
	return CheckNames(flags)
}

func readVariables(flags *pflag.FlagSet) (err error) {
	skip := map[string]bool{"help": true, "version": true}
	flags.Visit(func(f *pflag.Flag) { skip[f.Name] = true })
	for _, pair := range alternatives {
		if skip[pair[0]] || skip[pair[1]] {
			skip[pair[0]], skip[pair[1]] = true, true
		}
	}
	environ := os.Environ()
	flags.VisitAll(func(f *pflag.Flag) {
		if skip[f.Name] || f.Annotations[noVariable] != nil {
			return
		}
		err = errors.Join(err, mangled.CheckVariable(environ, Variable(f.Name)))
		if value := os.Getenv(Variable(f.Name)); value != "" {
			err = errors.Join(err, setFromVariable(flags, f, value))
		}
	})
	for _, pair := range alternatives {
		if flags.Changed(pair[0]) && flags.Changed(pair[1]) {
			err = errors.Join(err, fmt.Errorf("%s and %s: give one, not both", Source(flags, pair[0]), Source(flags, pair[1])))
		}
	}
	return err
}

const noVariable = "no variable"

// CommandLineOnly keeps variables from setting these flags. A variable may have been set for another
// command, so it must not choose or confirm what cannot be undone.
func CommandLineOnly(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		_ = flags.SetAnnotation(name, noVariable, []string{"true"})
	}
}

// fromVariable is the annotation on a flag that was set from its variable.
const fromVariable = "from variable"

func setFromVariable(flags *pflag.FlagSet, f *pflag.Flag, value string) error {
	if f.Name == "attempt" {
		return fmt.Errorf("%s: calls that share an attempt are all granted; give --attempt to one call instead", Variable(f.Name))
	}
	if f.Value.Type() == "bool" {
		value = strings.TrimSpace(value)
	}
	if err := flags.Set(f.Name, value); err != nil {
		return fmt.Errorf("%s: %w", Variable(f.Name), err)
	}
	return flags.SetAnnotation(f.Name, fromVariable, []string{"true"})
}

// Variable returns the name of the environment variable for a flag.
func Variable(flag string) string {
	return "ONCEWARD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Source returns the name under which the user set a flag, such as --data or ONCEWARD_DATA.
func Source(flags *pflag.FlagSet, flag string) string {
	if flags.Lookup(flag).Annotations[fromVariable] != nil {
		return Variable(flag)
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

// OnCommandLine reports whether a flag was given on the command line, and not by its variable.
// Commands use it to refuse a flag that does not apply. A variable that does not apply is no
// mistake, because it may have been set for other commands.
func OnCommandLine(flags *pflag.FlagSet, name string) bool {
	return flags.Changed(name) && flags.Lookup(name).Annotations[fromVariable] == nil
}
