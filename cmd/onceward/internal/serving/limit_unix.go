//go:build unix

package serving

import "syscall"

// connLimit leaves half of the process's file descriptors to the store, because the store stops if
// it cannot open a file.
func connLimit() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return maxConns
	}
	return int(min(maxConns, files.Cur/2))
}
