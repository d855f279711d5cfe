package lsm

import (
	"bufio"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
)

// workaroundFS gives each kind of file that Pebble creates the handling that it needs: see
// [zeroedFile] for write-ahead logs, [bufferedFile] for tables, and [summedFile] for manifests.
type workaroundFS struct {
	vfs.FS
	reuse *reuse
}

// reuse says whether an old write-ahead log may be written over, which leaves much of what it held.
type reuse struct{ barred atomic.Int32 }

func (fs workaroundFS) Unwrap() vfs.FS { return fs.FS }

func (fs workaroundFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	dir, name := fs.PathDir(path), fs.PathBase(path)

	// Each time it opens, Pebble v2.1.7 creates a manifest and then a marker file that names it
	// (version_set.go:601, 654). It syncs the directory only after both (vfs/atomicfs/marker.go:227),
	// so a power loss can keep the marker file alone, and the database then never opens again.
	if strings.HasPrefix(name, markerPrefix+manifestMarker+".") {
		if err := disk.SyncDir(fs.FS, dir); err != nil {
			return nil, err
		}
	}
	f, err := fs.FS.Create(path, category)
	switch {
	case err != nil:
		return nil, err
	case isWAL(name):
		return &zeroedFile{File: f}, nil
	case strings.HasSuffix(name, ".sst"):
		return bufferedFile{f, bufio.NewWriterSize(f, tableWriteBytes)}, nil
	case strings.HasPrefix(name, manifestPrefix):
		return &summedFile{File: f, fs: fs.FS, dir: dir, written: manifestSum{name: name}}, nil
	default:
		return f, nil
	}
}

// ReuseForWrite is how Pebble recycles a write-ahead log.
func (fs workaroundFS) ReuseForWrite(oldPath, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if fs.reuse.barred.Load() > 0 {
		if err := fs.Remove(oldPath); err != nil {
			return nil, err
		}
		return fs.Create(path, category)
	}
	info, err := fs.Stat(oldPath)
	if err != nil {
		return nil, err
	}
	f, err := fs.FS.ReuseForWrite(oldPath, path, category)
	if err != nil {
		return nil, err
	}
	return &zeroedFile{File: f, size: info.Size()}, nil
}
