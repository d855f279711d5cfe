package env

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"
)

// ErrInUse is wrapped by the error for a lock that another process holds.
var ErrInUse = errors.New("in use")

// lockFile takes the lock without waiting, and keeps other users out of its directory.
func lockFile(path string) (io.Closer, error) {
	lock := flock.New(path)
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		holder := "another process"
		if pid, _ := os.ReadFile(path); len(pid) > 0 {
			holder = fmt.Sprintf("process %.20s", pid)
		}
		return nil, fmt.Errorf("%w by %s", ErrInUse, holder)
	}
	_ = os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())), 0o600) // only for the message above
	keepPrivate(filepath.Dir(path))
	return lock, nil
}

// keepPrivate removes other users' access to a directory that was made or copied with wider
// permissions. It leaves a shared directory such as /tmp alone, and ignores failure, which is
// normal on a volume that root owns. The records are private even then, because the store creates
// its own files and subdirectories with private permissions.
func keepPrivate(dir string) {
	if info, err := os.Stat(dir); err == nil && info.Mode()&fs.ModeSticky == 0 {
		_ = os.Chmod(dir, info.Mode()&^0o077)
	}
}
