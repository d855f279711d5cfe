package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagFor returns the name of the flag for a field of the API.
func flagFor(field string) string { return strings.ReplaceAll(field, "_", "-") }

// splitList splits a flag's list at commas and spaces.
func splitList(values []string) (items []string) {
	for _, value := range values {
		items = append(items, strings.Fields(strings.ReplaceAll(value, ",", " "))...)
	}
	return items
}

// notEmpty refuses each named flag that was given no value, as happens when a script expands an
// unset variable. The flag would otherwise fall back to its default or swallow the next flag, and
// either could switch off a protection.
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

func oneArgument(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give %s, as one argument; there are %d", what, len(args))
		}
		return nil
	}
}

func jsonVar(cmd *cobra.Command, into *bool) { cmd.Flags().BoolVar(into, "json", false, "print JSON") }

// completeWith makes a shell offer these values for a flag.
func completeWith(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

func oneKeyAtMost(_ *cobra.Command, args []string) error {
	if len(args) > 1 {
		return fmt.Errorf("there is one key, but %d were given; quote a key or value that has spaces", len(args))
	}
	return nil
}

// takesFiles matches a usage line that has a FILE or a COMMAND as an argument, and not as the value
// of a flag.
var takesFiles = regexp.MustCompile(`(^\w+|\|) FILE|COMMAND`)

// completeNoFiles stops a shell from offering file names as the arguments of cmd and its
// subcommands, unless their usage lines ask for one.
func completeNoFiles(cmd *cobra.Command) {
	for _, c := range slices.Concat(cmd.Commands(), []*cobra.Command{cmd}) {
		if !takesFiles.MatchString(c.Use) {
			c.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
}
