// Package descriptors shares out the process's limit on open files.
//
// A store stops if it cannot open a file. So everything that grows with the callers or the data has
// a fixed share, and an eighth is left for the logs, the snapshots and the tables being written.
package descriptors

import "syscall"

// Clients returns how many descriptors the connections of clients may take, in all.
func Clients() int { return limit() / 2 }

// Peers returns how many connections a node may have with other nodes.
func Peers() int { return limit() / 4 }

// Proxied returns how many requests a proxy that has its store open may pass on at once. It has no
// peers, so it takes their share. Each request needs a connection to the service, and half of the
// share is left for connections that are idle or being made.
func Proxied() int { return Peers() / 2 }

// Tables returns how many tables a database may keep open. A node has at most two databases.
func Tables() int { return limit() / 16 }

func limit() int {
	const plenty = 1 << 20 // Every share has a lower cap of its own.
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return plenty
	}
	return int(min(files.Cur, plenty))
}
