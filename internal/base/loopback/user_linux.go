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

// CheckUser returns nil only if the other end of a TCP connection within this machine
// is an open socket of this process's user, or of root. It asks the kernel each time.
func CheckUser(local, remote netip.AddrPort) error {
	peer, err := findSocket(unmap(remote), unmap(local))
	if err != nil {
		return fmt.Errorf("the caller's user is not known: %w", err)
	}
	return peer.check(os.Geteuid(), unmappedUser())
}

// unmap undoes the form in which an IPv6 socket shows an IPv4 address.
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

// unmappedUser returns the id under which the kernel shows all the users that our user
// namespace does not map, or -1 if it maps every one. That id may be our own too.
var unmappedUser = sync.OnceValue(func() int {
	if ids, _ := os.ReadFile("/proc/self/uid_map"); slices.Equal(strings.Fields(string(ids)), []string{"0", "0", "4294967295"}) {
		return -1
	}
	text, _ := os.ReadFile("/proc/sys/kernel/overflowuid")
	if uid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return uid
	}
	return 65534 // This is the kernel's default.
})
