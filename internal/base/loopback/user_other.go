//go:build !linux

package loopback

import "net/netip"

// CheckUser refuses nobody, since only Linux is asked who owns a socket.
func CheckUser(_, _ netip.AddrPort) error { return nil }
