package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/certs"
	"github.com/onceward/onceward/internal/base/mangled"
	"github.com/onceward/onceward/internal/base/reload"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// credentials are the client's access token and the CAs that it trusts. They are functions that are
// called at each use, because a client may outlive a token or a CA.
type credentials struct {
	token    func() string
	tls      func() *tls.Config
	rotating bool // It is true if the token comes from a file.
}

func loadCredentials(opts Options) (c credentials, err error) {
	c.rotating = opts.AccessTokenFile != ""
	if c.token, err = loadToken(opts); err != nil {
		return c, fmt.Errorf("access token: %w", err)
	}
	if c.tls, err = loadTLS(opts); err != nil {
		return c, fmt.Errorf("tls: %w", err)
	}
	return c, nil
}

func loadToken(opts Options) (func() string, error) {
	if opts.AccessTokenFile == "" {
		token, err := parseToken(opts.AccessToken)
		return func() string { return token }, err
	}
	if opts.AccessToken != "" {
		return nil, errors.New("give the token or its file, not both")
	}
	file, err := reload.New(nil, func(contents [][]byte) (*string, error) {
		token, err := parseToken(string(contents[0]))
		if err == nil && token == "" { // A shell's ">" empties a file before the new token is written.
			err = errors.New("its file is empty")
		}
		return &token, err
	}, opts.AccessTokenFile)
	return func() string { return *file.Get() }, err
}

func parseToken(text string) (string, error) {
	switch token := strings.TrimSpace(text); {
	case mangled.Quoted(token):
		return "", errors.New("it has quotes around it, which are no part of a token; remove them")
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", errors.New("it must be one word of ASCII, with nothing before or after it")
	default:
		return token, nil
	}
}

func loadTLS(opts Options) (func() *tls.Config, error) {
	switch {
	case opts.usesTLS() && opts.Transport != nil:
		return nil, errors.New("a transport has its own; give one or the other")
	case opts.CAFile == "":
		return func() *tls.Config { return opts.TLS }, nil
	case opts.TLS != nil && opts.TLS.RootCAs != nil:
		return nil, errors.New("give RootCAs or a CA file, not both")
	}
	source, err := certs.Load(certs.Files{CA: opts.CAFile}, nil)
	return func() *tls.Config {
		if opts.TLS == nil {
			return source.Config()
		}
		config := opts.TLS.Clone()
		config.RootCAs = source.Config().RootCAs
		return config
	}, err
}

func (o Options) usesTLS() bool { return o.TLS != nil || o.CAFile != "" }

// awaitRotation turns the refusal of a token that is being replaced into a failure that is worth a
// resend. It returns any other error unchanged.
//
// The client's token file and the nodes' access files cannot all change at the same moment. A
// holder that gave up in between would leave its effect unrecorded, so it treats the store as
// unavailable until the files agree. Any other caller has done nothing yet, and is told at once.
func (c credentials) awaitRotation(err error, ops []api.Op) error {
	if c.rotating && unauthorized(err) && slices.ContainsFunc(ops, byHolder) {
		return resendable(err)
	}
	return err
}

func byHolder(op api.Op) bool { return wire.Flatten(op).Kind.ByHolder() }

func unauthorized(err error) bool { return err != nil && fault.From(err).Code == api.Unauthorized }

func resendable(err error) error {
	refusal := fault.From(err)
	return fault.With(fault.Unavailable("unauthorized: %s; put a valid one in the token's file", refusal.Detail), refusal.Applied)
}
