package env

import (
	"errors"
	"runtime"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// files is the real file system, on which concurrent reads of tables overlap.
//
// A goroutine that waits in a read keeps its processor until Go's monitor notices, which takes longer
// than a fast disk does. So however many goroutines read, only about one read for each processor is
// under way, and the processors are idle meanwhile.
var files vfs.FS = overlappingFS{vfs.Default}

type overlappingFS struct{ vfs.FS }

func (fs overlappingFS) Unwrap() vfs.FS { return fs.FS }

func (fs overlappingFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := fs.FS.Open(name, opts...)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return f, err
	}
	return overlappingFile{f, int(f.Fd())}, nil
}

type overlappingFile struct {
	vfs.File
	fd int
}

// ReadAt asks the disk for what the kernel has not cached, and lets other goroutines run before it
// waits. The last read reports any error.
func (f overlappingFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := unix.Preadv2(f.fd, [][]byte{p}, offset, unix.RWF_NOWAIT)
	if n == len(p) {
		return n, nil
	}
	if err == nil || errors.Is(err, unix.EAGAIN) { // A file system may refuse the flag.
		_ = f.Prefetch(offset, int64(len(p)))
		runtime.Gosched()
	}
	return f.File.ReadAt(p, offset)
}
