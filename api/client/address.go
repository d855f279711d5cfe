package client

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/base/address"
	"github.com/onceward/onceward/internal/base/loopback"
	"github.com/onceward/onceward/internal/base/secret"
)

const defaultPort = "7400"

// baseURL turns an address as people write it into the URL to which paths are appended. It takes
// "host:port", ":port", "host", or a URL with or without a path.
func baseURL(addr string, opts Options) (string, error) {
	if err := address.Check(addr); err != nil {
		return "", fmt.Errorf("address: %w", err)
	}
	if kind := secret.Kind(addr); kind != "" { // Every error of a call would repeat it, and DNS would be asked for it.
		return "", fmt.Errorf("address: holds %s", kind)
	}
	text := strings.TrimSpace(addr)
	hasScheme := strings.Contains(text, "://")
	if !hasScheme {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Host == "" || u.Fragment != "" || !validHost(u):
		return "", fmt.Errorf("address %q: write one host:port, such as 127.0.0.1:7400, or one URL", addr)
	case u.Scheme != "http" && u.Scheme != "https":
		return "", fmt.Errorf("address %q: the scheme must be http or https", addr)
	case hasScheme && u.Scheme == "http" && opts.usesTLS():
		return "", fmt.Errorf("address %q: says http, but TLS is asked for too", addr)
	}
	if !hasScheme {
		u.Host = net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), defaultPort))
		if opts.usesTLS() || opts.AccessToken != "" && !loopback.Host(u.Hostname()) {
			u.Scheme = "https"
		}
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// validHost refuses a list of hosts, a bare port, and a port out of range.
func validHost(u *url.URL) bool {
	_, notNumber := strconv.Atoi(u.Host)
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPort), 10, 16)
	return notNumber != nil && err == nil && port != 0 && !strings.ContainsAny(u.Host, ",;=")
}
