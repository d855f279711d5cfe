package main

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward/internal/testing/compat"
)

func TestCompatCLI(t *testing.T) {
	// Cobra adds its own commands and flags only when it runs.
	root := newRoot()
	root.InitDefaultHelpCmd()
	root.InitDefaultVersionFlag()
	features := cliFeatures(root)
	compat.Check(t, "../../docs/api/cli.txt", features, features)
}

// cliFeatures leaves out what is hidden, but not what is only deprecated.
func cliFeatures(cmd *cobra.Command) []string {
	if cmd.Hidden {
		return nil
	}
	path := cmd.CommandPath()
	features := []string{path}
	for _, alias := range cmd.Aliases {
		features = append(features, path+", alias "+alias)
	}
	addFlag := func(f *pflag.Flag) {
		if f.Hidden && f.Deprecated == "" {
			return
		}
		kind := cmp.Or(f.Value.Type(), "text") // pflag gives a TextVar no type
		features = append(features, fmt.Sprintf("%s --%s %s = %q", path, f.Name, kind, f.DefValue))
		if f.Shorthand != "" {
			features = append(features, fmt.Sprintf("%s --%s, short -%s", path, f.Name, f.Shorthand))
		}
	}
	cmd.InitDefaultHelpFlag()
	cmd.LocalFlags().VisitAll(addFlag)
	cmd.InheritedFlags().VisitAll(addFlag)
	for _, sub := range cmd.Commands() {
		features = append(features, cliFeatures(sub)...)
	}
	return features
}
