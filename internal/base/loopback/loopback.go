// Package loopback recognises the addresses that no other machine can reach, and finds out which
// local user is calling on one. A store without access tokens relies on both. Only on Linux are
// users checked, and there a caller that cannot be identified is always refused.
package loopback

import (
	"net"
	"net/netip"
	"strings"
)

// Host reports whether host is a loopback IP address or "localhost". It resolves no names.
func Host(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.Unmap().IsLoopback() || strings.EqualFold(host, "localhost")
}

// Address is [Host] for a host:port. An empty host is not loopback, because a listener takes it to
// mean every address.
func Address(address string) bool {
	host, _, err := net.SplitHostPort(address)
	return err == nil && Host(host)
}
