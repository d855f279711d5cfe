//go:build unix

package serving

import "syscall"

// connLimit leaves half of the process's files to the store, which stops if it cannot
// open one.
func connLimit() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return maxConns
	}
	return int(min(maxConns, files.Cur/2))
}
