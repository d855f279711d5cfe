package envflag

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward/internal/base/mangled"
)

// This file refuses values that an environment file has mangled. It makes no
// difference whether one comes from a variable or from a flag, because a script
// passes its variables on as flags.

var (
	// nameFlags decide which record a command meets, and are compared byte for byte.
	nameFlags = []string{"data", "namespace", "key", "step", "fingerprint"}

	// uncheckedFlags take any text. The client checks an access token by itself.
	uncheckedFlags = []string{"note", "result", "prefix", "cursor", "attempt", "access-token"}
)

// storedNames annotates the --verbatim flag of a command for [AllowStoredNames].
const storedNames = "stored names"

func RegisterVerbatim(flags *pflag.FlagSet) {
	flags.Bool("verbatim", false, "take names and settings as they are, even if they look mangled by an env file or hold a secret")
}

func verbatim(flags *pflag.FlagSet) bool {
	on, _ := flags.GetBool("verbatim") // It is off for a command that has no such flag.
	return on
}

// AllowStoredNames lets a command take mangled names, so that an operator can reach
// what is stored under one. The command must grant nothing and create no store. If it
// finds nothing, it must either fail or call [CheckNames] before it says so.
func AllowStoredNames(cmd *cobra.Command) {
	_ = cmd.Flags().SetAnnotation("verbatim", storedNames, []string{"true"})
}

func allowsStoredNames(flags *pflag.FlagSet) bool {
	f := flags.Lookup("verbatim")
	return f != nil && f.Annotations[storedNames] != nil
}

// isName excludes the --step of mcp, which is a list of settings.
func isName(f *pflag.Flag) bool {
	return slices.Contains(nameFlags, f.Name) && f.Value.Type() == "string"
}

// CheckNames refuses a mangled name among the flags, or among keys.
func CheckNames(flags *pflag.FlagSet, keys ...string) (err error) {
	if verbatim(flags) {
		return nil
	}
	refuse := func(source, name string, fault error) {
		if fault != nil {
			err = errors.Join(err, fmt.Errorf("%s: %.200q %w", source, name, fault))
		}
	}
	flags.Visit(func(f *pflag.Flag) {
		check := mangled.CheckName
		switch {
		case f.Name == "data":
			check = mangled.CheckPath
		case f.Name == "namespace":
			check = mangled.CheckLabel
		case f.Name == "fingerprint" && OnCommandLine(flags, f.Name):
			check = mangled.CheckText // It may be an ETag, with its quotes, or a whole request.
		}
		if isName(f) {
			refuse(Source(flags, f.Name), f.Value.String(), check(f.Value.String()))
		}
	})
	for _, key := range keys {
		refuse("key", key, mangled.CheckName(key))
	}
	if err != nil {
		return fmt.Errorf("%w\nUnder another spelling the work would run again. Correct it, "+
			"or give --verbatim if you mean it or have records under it", err)
	}
	return nil
}

// checkSettings refuses a mangled value of any flag that is not a name. A comment in
// a list of methods or tools, for one, would change what is guarded. White space is
// left to each flag, since most ignore it. A path that exists was meant.
func checkSettings(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		if isName(f) || slices.Contains(uncheckedFlags, f.Name) || verbatim(flags) {
			return
		}
		for _, value := range valuesOf(f) {
			check := mangled.CheckName
			if filepath.IsAbs(value) {
				check = mangled.CheckPath
			}
			fault := check(strings.Join(strings.Fields(value), " "))
			if _, missing := os.Stat(value); fault != nil && missing != nil {
				err = errors.Join(err, fmt.Errorf("%s: its value %w", Source(flags, f.Name), fault))
			}
		}
	})
	return err
}
