package main

import (
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api/certs"
	"github.com/onceward/onceward/cmd/onceward/internal/serving"
	"github.com/onceward/onceward/internal/base/address"
	"github.com/onceward/onceward/internal/base/loopback"
)

// portFlags say where a command listens, and whether it uses TLS there.
type portFlags struct {
	address  string
	cert     certs.Files
	insecure bool
}

func (p *portFlags) register(flags *pflag.FlagSet, address, usage string) {
	flags.StringVar(&p.address, "listen", address, usage)
	flags.StringVar(&p.cert.Cert, "tls-cert", "", "serve TLS with the certificate in `FILE`, which may be replaced at any time")
	flags.StringVar(&p.cert.Key, "tls-key", "", "the key `FILE` for --tls-cert")
	flags.BoolVar(&p.insecure, "insecure", false, "listen beyond loopback even if the port is not secured")
}

// listen opens the port, and also returns its certificate if it uses TLS. The missing argument
// names any flags, other than those for TLS, that are needed to secure the port and were not given.
func (p *portFlags) listen(log *slog.Logger, missing ...string) (_ net.Listener, source *certs.Source, err error) {
	if p.cert == (certs.Files{}) {
		missing = slices.Insert(missing, 0, "--tls-cert with --tls-key")
	} else {
		source, err = certs.Load(p.cert, log)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	if err := p.allow("--listen", p.address, log, missing...); err != nil {
		return nil, nil, err
	}
	listener, err := listen(p.address)
	if err == nil && source != nil {
		listener = serving.TLS(listener, source.ServerConfig())
	}
	return listener, source, err
}

// allow refuses an address beyond loopback if any protection is missing. With --insecure it only
// logs a warning. Its messages call the address what.
func (p *portFlags) allow(what, hostPort string, log *slog.Logger, missing ...string) error {
	hostPort = strings.TrimSpace(hostPort)
	if err := address.Check(hostPort); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	_, port, _ := net.SplitHostPort(hostPort)
	if port == "" || len(missing) == 0 || loopback.Address(hostPort) {
		return nil // An address without a port is refused later, when it is opened.
	}
	if !p.insecure {
		return fmt.Errorf("%s %s is beyond loopback, where others could read and change what passes; give %s, or else --insecure",
			what, hostPort, strings.Join(missing, " and "))
	}
	log.Warn("listening beyond loopback on a port that is not fully secured", "address", hostPort, "missing", strings.Join(missing, " and "))
	return nil
}

func listen(hostPort string) (net.Listener, error) {
	hostPort = strings.TrimSpace(hostPort)
	if _, port, err := net.SplitHostPort(hostPort); err != nil || port == "" {
		return nil, fmt.Errorf("--listen: %q must be HOST:PORT, such as %s", hostPort, defaultAddress)
	}
	listener, err := address.Listen(hostPort, "choose another address with --listen")
	return listener, failed(err)
}
