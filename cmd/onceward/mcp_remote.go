package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/mcpwrap"
	"github.com/onceward/onceward/cmd/onceward/internal/proxy"
	"github.com/onceward/onceward/internal/base/descriptors"
	"github.com/onceward/onceward/internal/base/loopback"
	"github.com/onceward/onceward/internal/base/reload"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// mcpRemoteFlags are the flags of `onceward mcp` for a server that speaks HTTP.
type mcpRemoteFlags struct {
	upstream, headerFile string
	port                 portFlags
	scope                scopeFlags
	origins, hosts       []string
}

func (r *mcpRemoteFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&r.upstream, "upstream", "", "guard the streamable HTTP server at `URL`, instead of a command")
	flags.StringVar(&r.headerFile, "upstream-header-file", "", "without --listen, send the headers in `FILE`, which may be replaced at any time")
	r.port.register(flags, "", "serve HTTP on `HOST:PORT`, instead of standard input and output")
	flags.Lookup("insecure").Usage = "listen, or send the headers of --upstream-header-file, beyond loopback without TLS"
	r.scope.register(flags)
	flags.StringArrayVar(&r.origins, "allow-origin", nil, "let web pages of these `ORIGINS` call, such as https://app.example.com")
	flags.StringArrayVar(&r.hosts, "allow-host", nil, "on loopback, also answer to these host `NAMES`, which a gateway passes on")
	// These two choose what the command does, and their variables may have been set for a proxy.
	envflag.CommandLineOnly(flags, "upstream", "listen")
}

// checkMode refuses flags that do not go together. args is the server's command.
func (r *mcpRemoteFlags) checkMode(flags *pflag.FlagSet, args []string) error {
	listens, remote := flags.Changed("listen"), flags.Changed("upstream")
	switch {
	case listens && !remote:
		return errors.New("--listen: needs --upstream; a command serves one client, so it cannot be put on a port")
	case remote && len(args) > 0:
		return errors.New("give --upstream or the server's command, not both")
	case !remote && len(args) == 0:
		return errors.New("give the server's command, after --, or its URL as --upstream")
	case envflag.OnCommandLine(flags, "upstream-header-file") && (listens || !remote):
		return errors.New("--upstream-header-file: only for --upstream without --listen; over HTTP, each caller sends its own credentials")
	}
	for _, name := range []string{"scope-header", "single-tenant", "tls-cert", "tls-key", "allow-origin", "allow-host"} {
		if !listens && envflag.OnCommandLine(flags, name) {
			return fmt.Errorf("--%s: needs --listen", name)
		}
	}
	return nil
}

// runRemote guards the server at --upstream.
func (m *mcpCommand) runRemote(cmd *cobra.Command) error {
	upstream, err := proxy.ParseUpstream(m.remote.upstream)
	if err != nil {
		return fmt.Errorf("--upstream: %w", err)
	}
	if cmd.Flags().Changed("listen") {
		return m.serveHTTP(cmd, upstream)
	}
	credentials := func() http.Header { return nil }
	if file := m.remote.headerFile; file != "" {
		if upstream.Scheme != "https" && !loopback.Host(upstream.Hostname()) && !m.remote.port.insecure {
			return errors.New("--upstream-header-file: others could read the headers on their way; give an https --upstream, or else --insecure")
		}
		headers, err := reload.New(m.logger, parseHeaderFile, file)
		if err != nil {
			return fmt.Errorf("--upstream-header-file: %w", err)
		}
		credentials = func() http.Header { return *headers.Get() }
	}
	return m.withGuard(cmd, func(g *mcpguard.Guard) error {
		return failed(mcpwrap.RunRemote(cmd.Context(), g, upstream, credentials, cmd.InOrStdin(), cmd.OutOrStdout()))
	})
}

func (m *mcpCommand) serveHTTP(cmd *cobra.Command, upstream *url.URL) error {
	config, err := m.remote.httpConfig(upstream)
	if err != nil {
		return err
	}
	if m.data != "" {
		config.MaxRequests = min(config.MaxRequests, descriptors.Proxied())
	}
	listener, _, err := m.remote.port.listen(m.logger)
	if err != nil {
		return err
	}
	defer listener.Close()
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	m.onFailure = stop
	return m.withGuard(cmd, func(g *mcpguard.Guard) error {
		// The upstream's path is left out, since it may hold a secret.
		fmt.Fprintf(cmd.OutOrStdout(), "onceward is listening on %s, in front of %s://%s\n", listener.Addr(), upstream.Scheme, upstream.Host)
		return failed(mcpwrap.Serve(ctx, g, listener, config))
	})
}

var isOrigin = regexp.MustCompile(`(?i)^[a-z][a-z0-9+.-]*://[^/?#@*\s]+$`).MatchString

func (r *mcpRemoteFlags) httpConfig(upstream *url.URL) (c mcpwrap.HTTPConfig, err error) {
	c = mcpwrap.HTTPConfig{Upstream: upstream, MaxRequests: mcpwrap.MaxRequests, Origins: splitList(r.origins), Hosts: splitList(r.hosts)}
	if c.Scope, c.ScopeHeaders, err = r.scope.scope(); err != nil {
		return c, err
	}
	for _, name := range c.ScopeHeaders {
		if guard.IsCredential(name, "") {
			return c, fmt.Errorf("--scope-header: %s holds a credential or a session, so a retry with a new one would run again; name a header that holds the account", name)
		}
	}
	for _, origin := range c.Origins {
		if !isOrigin(origin) {
			return c, fmt.Errorf("--allow-origin: %.100q must be a scheme and a host, with no path or wildcard, such as https://app.example.com", origin)
		}
	}
	for _, host := range c.Hosts {
		if strings.ContainsAny(host, ":/*") && net.ParseIP(host) == nil {
			return c, fmt.Errorf("--allow-host: %.100q must be a host's name, with no port or wildcard", host)
		}
	}
	return c, nil
}

// parseHeaderFile reads lines of the form "Name: value". Its errors quote nothing, since the file
// holds credentials.
func parseHeaderFile(contents [][]byte) (*http.Header, error) {
	header := http.Header{}
	for i, line := range strings.Split(string(contents[0]), "\n") {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		name, value, _ := strings.Cut(line, ":")
		if value = strings.TrimSpace(value); value == "" || !httpapi.IsHeaderName(name) || strings.ContainsFunc(value, unicode.IsControl) {
			return nil, fmt.Errorf("line %d must be a header, such as Authorization: Bearer TOKEN", i+1)
		}
		header.Add(name, value)
	}
	if len(header) == 0 {
		return nil, errors.New("the file is empty")
	}
	return &header, nil
}
