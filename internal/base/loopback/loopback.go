// Package loopback tells the addresses that no other machine can reach, and which of
// this machine's users is calling on one. A caller that cannot be identified is refused.
package loopback

import (
	"net"
	"net/netip"
	"strings"
)

// Host reports whether a host is loopback by its very name. It looks nothing up.
func Host(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.Unmap().IsLoopback() || strings.EqualFold(host, "localhost")
}

// Address is [Host] for a host:port. To a listener, an empty host is every address.
func Address(address string) bool {
	host, _, err := net.SplitHostPort(address)
	return err == nil && Host(host)
}
