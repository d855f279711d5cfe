package serving

import (
	"math"
	"net"

	"golang.org/x/sys/unix"
)

// refuseConnections makes the system refuse new connections to the listener, and keep those that it
// has. It reports whether it could.
//
// It ties the socket to an interface that does not exist, so that no packet which opens a connection
// matches it. That needs no privilege since Linux 5.7. A filter that dropped those packets would
// leave each caller waiting a second for its retransmission.
func refuseConnections(listener *net.TCPListener) bool {
	return askSocket(listener, func(fd int) bool {
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, math.MaxInt32) == nil
	})
}

// hasBacklog reports whether a connection is waiting to be accepted.
func hasBacklog(listener *net.TCPListener) bool {
	return askSocket(listener, func(fd int) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready != 0 // It is -1 if a signal interrupted the call, and the caller then asks again.
	})
}

// askSocket returns the result of ask, or false if the listener is closed.
func askSocket(listener *net.TCPListener, ask func(fd int) bool) (yes bool) {
	if socket, err := listener.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { yes = ask(int(fd)) })
	}
	return yes
}
