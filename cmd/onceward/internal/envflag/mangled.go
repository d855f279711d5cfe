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

// The checks in this file refuse values that an env file has mangled, for example by leaving quotes
// or a comment in them. They apply to flags as well as to variables, because scripts pass their
// variables on as flags.

var (
	// nameFlags select a store or a record. Their values are compared byte for byte.
	nameFlags = []string{"data", "namespace", "key", "step", "fingerprint"}

	// uncheckedFlags take any text. The client checks an access token by itself.
	uncheckedFlags = []string{"note", "result", "prefix", "cursor", "attempt", "access-token"}
)

// storedNames is the annotation that [AllowStoredNames] puts on the --verbatim flag.
const storedNames = "stored names"

// RegisterVerbatim adds --verbatim, which turns the checks of values off.
func RegisterVerbatim(flags *pflag.FlagSet) {
	flags.Bool("verbatim", false, "take names and settings as they are, even if they look mangled by an env file or hold a secret")
}

func verbatim(flags *pflag.FlagSet) bool {
	on, _ := flags.GetBool("verbatim") // It is off for a command that has no such flag.
	return on
}

// AllowStoredNames lets a command accept mangled names, so that an operator can reach what is
// already stored under one. The command must not grant a key or create a store. If it finds
// nothing, it must either fail or call [CheckNames] before it reports that.
func AllowStoredNames(cmd *cobra.Command) {
	_ = cmd.Flags().SetAnnotation("verbatim", storedNames, []string{"true"})
}

func allowsStoredNames(flags *pflag.FlagSet) bool {
	f := flags.Lookup("verbatim")
	return f != nil && f.Annotations[storedNames] != nil
}

// isName reports whether f is one of nameFlags. The test of its type excludes mcp's --step, which
// is a list of settings.
func isName(f *pflag.Flag) bool {
	return slices.Contains(nameFlags, f.Name) && f.Value.Type() == "string"
}

// CheckNames refuses a mangled name in the flags or in keys.
func CheckNames(flags *pflag.FlagSet, keys ...string) (err error) {
	if verbatim(flags) {
		return nil
	}
	refuse := func(source, name string, problem error) {
		if problem != nil {
			err = errors.Join(err, fmt.Errorf("%s: %.200q %w", source, name, problem))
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

// checkSettings refuses a mangled value in any flag that is not a name. A comment in a list of
// methods or tools, for example, would change what is guarded. White space is left for each flag to
// judge, since most ignore it. A value that names an existing file is always accepted.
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
			problem := check(strings.Join(strings.Fields(value), " "))
			_, statErr := os.Stat(value)
			if problem != nil && statErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: its value %w", Source(flags, f.Name), problem))
			}
		}
	})
	return err
}
