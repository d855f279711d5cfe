package loopback

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// CheckUser returns nil only if the remote end of a TCP connection is an open socket on this
// machine, and belongs to this process's user or to root. It asks the kernel on every call.
func CheckUser(local, remote netip.AddrPort) error {
	peer, err := findSocket(unmap(remote), unmap(local))
	if err != nil {
		return fmt.Errorf("the caller's user is not known: %w", err)
	}
	return peer.check(os.Geteuid(), unmappedUser())
}

// unmap turns an IPv4-mapped address, such as ::ffff:127.0.0.1, into plain IPv4.
func unmap(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }

func (s socket) check(own, unmapped int) error {
	switch {
	case s.inode == 0: // No process has it open, and the kernel may then show it as root's.
		return errors.New("the caller has closed its socket")
	case s.uid == unmapped:
		return otherUserError{errors.New("the caller's user has no id in this user namespace")}
	case s.uid != own && s.uid != 0:
		return otherUserError{fmt.Errorf("the caller is user %d", s.uid)}
	}
	return nil
}

// unmappedUser returns the id that the kernel shows for any user who is not mapped into our user
// namespace, or -1 if every user is mapped. Our own user may have that id too, so a socket that
// shows it cannot be trusted.
var unmappedUser = sync.OnceValue(func() int {
	ids, _ := os.ReadFile("/proc/self/uid_map")
	if slices.Equal(strings.Fields(string(ids)), []string{"0", "0", "4294967295"}) {
		return -1
	}
	text, _ := os.ReadFile("/proc/sys/kernel/overflowuid")
	if uid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return uid
	}
	return 65534 // This is the kernel's default.
})
