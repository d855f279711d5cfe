package main

import (
	"fmt"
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

func oneArgument(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give %s, as one argument; there are %d", what, len(args))
		}
		return nil
	}
}
