package envflag

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/internal/base/address"
	"github.com/onceward/onceward/internal/base/secret"
)

// checkSecrets refuses a secret in a flag or an argument that is not meant for one. Hiding it in
// error messages would not be enough: as a key, a note or a file name, it would be stored, listed
// and logged for a long time.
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
			// Check a list of addresses before it is split, because a password may contain a comma.
			problem := address.CheckPublic(value)
			switch {
			case problem != nil && (f.Name == "addr" || f.Name == "peers"):
				err = errors.Join(err, fmt.Errorf("%s: %w", source, problem))
			case f.Name == "url" || f.Name == "reconcile-url": // A reconciler may need a password.
				if kind := secret.Kind(value); kind != "" && OnCommandLine(flags, f.Name) {
					err = errors.Join(err, fmt.Errorf("%s: holds %s, which others could then see; give it in %s", source, kind, Variable(f.Name)))
				}
			case f.Name != "access-token" && f.Name != "result":
				check(source, value)
			}
		}
	})
	args := flags.Args()
	if command := flags.Name(); command == "run" || command == "mcp" || command == "reconcile" {
		// Only the program's name is recorded, so its arguments may hold secrets.
		args = args[:min(len(args), 1)]
	}
	for i, arg := range args {
		check(fmt.Sprint("argument ", i+1), arg)
	}
	return err
}
