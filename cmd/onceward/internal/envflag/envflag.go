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

// Read runs before every command. It completes the flags from their
// variables, and refuses any value that cannot be what the user meant.
func Read(flags *pflag.FlagSet) error {
	// Secrets come before names and settings, whose errors may repeat a value.
	if err := cmp.Or(readVariables(flags), checkSecrets(flags), checkSettings(flags)); err != nil || allowsStoredNames(flags) {
		return err
	}
	return CheckNames(flags)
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

// fromVariable annotates a flag that its variable has set.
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

func Variable(flag string) string {
	return "ONCEWARD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Source names a flag as the user gave it.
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

// OnCommandLine reports whether a flag was on the command line. A variable is set for
// many commands, so one that does not apply is no mistake.
func OnCommandLine(flags *pflag.FlagSet, name string) bool {
	return flags.Changed(name) && flags.Lookup(name).Annotations[fromVariable] == nil
}
