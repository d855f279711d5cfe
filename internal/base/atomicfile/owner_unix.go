//go:build unix

package atomicfile

import (
	"io/fs"
	"os"
	"syscall"
)

// copyOwner gives f the user and group of old, and reports whether it could.
func copyOwner(f *os.File, old fs.FileInfo) bool {
	stat, ok := old.Sys().(*syscall.Stat_t)
	return ok && f.Chown(int(stat.Uid), int(stat.Gid)) == nil
}
