//go:build !linux

package loopback

import "net/netip"

// CheckUser accepts every caller. Finding the owner of a socket is implemented only for Linux.
func CheckUser(_, _ netip.AddrPort) error { return nil }
