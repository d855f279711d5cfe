//go:build !linux

package serving

import "net"

// Only Linux can refuse new connections to a port and keep its backlog.
func refuseConnections(*net.TCPListener) bool { return false }

func hasBacklog(*net.TCPListener) bool { return false }
