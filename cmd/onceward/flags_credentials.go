package main

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api/certs"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/base/reload"
)

// credentialFlags hold the CA with which a client verifies a store, and the client's access token.
type credentialFlags struct {
	ca, token, tokenFile string

	pipedCA *tls.Config // what ca held, if it can be read only once
}

func (c *credentialFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&c.ca, "tls-ca", "", "use TLS, and trust the CA in `FILE`")
	flags.StringVar(&c.tokenFile, "access-token-file", "", "send the access token in `FILE`")
	flags.StringVar(&c.token, "access-token", "", "send this access `TOKEN`; prefer ONCEWARD_ACCESS_TOKEN, because other users can see a flag")
}

// childEnvironment returns this process's environment without the access token, for a child process
// that should not be able to call the store. Call it after the store has been opened, because a
// token that is in a file is not known until then.
func (c *credentialFlags) childEnvironment() []string {
	// A shorter string is not a real token, and might occur by chance in any value.
	const minTokenBytes = 16
	token := strings.TrimSpace(c.token)
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		// Contains also matches the variable for the token's file, and a name that an env file has
		// mangled.
		return strings.Contains(name, envflag.Variable("access-token")) || len(token) >= minTokenBytes && strings.Contains(value, token)
	})
}

// apply adds the credentials to opts. It keeps what it has read from a pipe, because some commands
// make a client for each node.
func (c *credentialFlags) apply(opts *client.Options) error {
	if c.tokenFile != "" {
		token, err := reload.ReadFile(c.tokenFile)
		pathErr, isPathErr := errors.AsType[*fs.PathError](err)
		switch {
		case isPathErr: // The path is left out, because the user may have given the token itself.
			return fmt.Errorf("--access-token-file: %w; it takes the name of a file that holds the token", pathErr.Err)
		case err != nil:
			return fmt.Errorf("--access-token-file: %w", err)
		case len(bytes.TrimSpace(token)) == 0:
			return fmt.Errorf("--access-token-file: %s is empty", c.tokenFile)
		case bytes.HasPrefix(token, []byte("{")):
			return fmt.Errorf("--access-token-file: %s is a server's file of grants, not the token that `access add` printed", c.tokenFile)
		}
		c.token = string(token)
	}
	if rereadable(c.tokenFile) {
		opts.AccessTokenFile = c.tokenFile
	} else {
		opts.AccessToken, c.tokenFile = c.token, ""
	}
	if c.ca != "" && c.pipedCA == nil {
		source, err := certs.Load(certs.Files{CA: c.ca}, nil)
		switch {
		case err != nil:
			return fmt.Errorf("--tls-ca: %w", err)
		case rereadable(c.ca):
			opts.CAFile = c.ca
		default:
			c.pipedCA = source.Config()
		}
	}
	opts.TLS = c.pipedCA
	return nil
}

// rereadable reports whether path is a regular file, which the client can read again when it
// changes. A pipe, such as a shell's <(...), can be read only once.
func rereadable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
