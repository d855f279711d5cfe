package envflag

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/internal/base/address"
	"github.com/onceward/onceward/internal/base/secret"
)

// checkSecrets refuses a secret in a flag or an argument that is not meant for one.
// As a key, a note or the name of a file it would be listed and logged for a long
// time, so it is not enough to keep it out of error messages.
func checkSecrets(flags *pflag.FlagSet) (err error) {
	check := func(source, value string) {
		if kind := secret.Kind(value); kind != "" && !verbatim(flags) {
			err = errors.Join(err, fmt.Errorf("%s: holds %s, which others could then see; "+
				"an access token goes in ONCEWARD_ACCESS_TOKEN, and a key in a file", source, kind))
		}
	}
	flags.Visit(func(f *pflag.Flag) {
		source := Source(flags, f.Name)
		for _, value := range valuesOf(f) {
			// A password may have a comma in it, so this cannot wait until a list is split.
			if fault := address.CheckPublic(value); fault != nil && (f.Name == "addr" || f.Name == "peers") {
				err = errors.Join(err, fmt.Errorf("%s: %w", source, fault))
			} else if f.Name != "access-token" && f.Name != "result" {
				check(source, value)
			}
		}
	})
	args := flags.Args()
	if command := flags.Name(); command == "run" || command == "mcp" {
		args = args[:min(len(args), 1)] // The program's name is recorded, but its arguments are its own affair.
	}
	for i, arg := range args {
		check(fmt.Sprint("argument ", i+1), arg)
	}
	return err
}
