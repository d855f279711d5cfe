// Package address explains the usual mistakes in a network address, so that every flag and option
// which takes one reports them in the same words. No error repeats an address that may hold a
// secret.
package address

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
)

// CheckPublic refuses an address, or a list of addresses, that has a user or a query. Either may be
// a secret, so the error does not repeat the address. Call it before any check whose error does.
func CheckPublic(text string) error {
	if strings.ContainsAny(text, "@?") {
		return errors.New("must be host:port, without a user, a password or a query; an access token has a setting of its own")
	}
	return nil
}

// Check is [CheckPublic] for one host:port or URL. It also refuses an IPv6 address that has no
// brackets. Other mistakes are left to the code that parses the address.
func Check(text string) error {
	if err := CheckPublic(text); err != nil {
		return err
	}
	host := strings.TrimSpace(text)
	if _, rest, isURL := strings.Cut(host, "://"); isURL {
		host = rest
	}
	host, _, _ = strings.Cut(host, "/")
	if i := strings.LastIndex(host, ":"); i >= 0 && (isIPv6(host) || isIPv6(host[:i])) {
		return fmt.Errorf("%.100q is an IPv6 address without brackets, so its port cannot be told apart; write [HOST]:PORT, as in [::1]:7400", host)
	}
	return nil
}

func isIPv6(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.Is6()
}

// Listen opens a TCP port. If that fails, the error explains the cause and ends with the text
// instead, which should tell the user how to choose another address.
func Listen(hostPort, instead string) (net.Listener, error) {
	listener, err := net.Listen("tcp", hostPort)
	if err == nil {
		return listener, nil
	}
	host, _, _ := net.SplitHostPort(hostPort)
	lookup, isDNS := errors.AsType[*net.DNSError](err)
	switch {
	case isDNS && lookup.Name == host:
		return nil, fmt.Errorf("%w; the name %s does not resolve on this machine, so add it to DNS or /etc/hosts, or %s", err, host, instead)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("%w; %s is not an address of this machine, so correct it, or %s", err, host, instead)
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%w; stop what is using it, or %s", err, instead)
	}
	return nil, fmt.Errorf("%w; %s", err, instead)
}
