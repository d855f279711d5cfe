package server

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"syscall"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/loopback"
	"github.com/onceward/onceward/internal/proto/fault"
)

const makeAToken = "make one with `onceward access add NAME --role write --all-namespaces`, and serve with `--access-file access.json`"

// checkHost protects a store that has no tokens from web pages, which can reach loopback through
// the owner's browser. The option Insecure does not turn it off, because no firewall keeps them
// out.
func (h *Handler) checkHost(r *http.Request) *api.Error {
	if h.opts.Authenticate != nil || !rebound(r) {
		return nil
	}
	return fault.New(api.Forbidden, "a store without access tokens answers only to localhost or an IP address, and not to %.100q; "+
		"another name needs a token: %s", r.Host, makeAToken)
}

// checkLocal protects a store that has no tokens from the other users of the machine. A listener
// that is not TCP has its own protection, such as the permissions of a Unix socket.
func checkLocal(r *http.Request, anyUser bool) error {
	local, isTCP := localAddr(r)
	if !isTCP || anyUser {
		return nil
	}
	err := checkUser(local, r.RemoteAddr)
	if errno, _ := errors.AsType[syscall.Errno](err); errno.Temporary() { // We may be out of file descriptors.
		return fault.Unavailable("%w", err)
	}
	if err != nil {
		return fault.New(api.Forbidden, "a store without access tokens serves only its own user and root, and %w; others need a token: %s", err, makeAToken)
	}
	return nil
}

func localAddr(r *http.Request) (local *net.TCPAddr, isTCP bool) {
	local, isTCP = r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return local, isTCP
}

// ownerConns caches the connections that come from our own user, so that the kernel is asked once
// for each. If two connections share a slot, the only cost is that it is asked again.
var ownerConns [4096]atomic.Pointer[connID]

// connID tells a connection from a later one between the same ports, which may be
// another user's. A handler is not shown its connection, but package net allocates a
// local address for each, so we compare that pointer and not its value.
type connID struct {
	local  *net.TCPAddr
	remote netip.AddrPort
}

func checkUser(local *net.TCPAddr, remoteAddr string) error {
	remote, _ := netip.ParseAddrPort(remoteAddr) // No socket has the zero address.
	slot := &ownerConns[int(remote.Port())%len(ownerConns)]
	if known := slot.Load(); known != nil && *known == (connID{local, remote}) {
		return nil
	}
	if err := loopback.CheckUser(local.AddrPort(), remote); err != nil {
		return err
	}
	slot.Store(&connID{local, remote})
	return nil
}
