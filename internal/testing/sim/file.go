package sim

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// file is an open file or directory of a [Disk].
type file struct {
	disk   *Disk
	inode  *inode
	name   string
	offset int64
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.offset)
	f.offset += int64(n)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.disk.do(errorfs.OpFileReadAt, f.name, func() error {
		data := f.inode.data
		n = copy(p, data[min(int(offset), len(data)):])
		if n < len(p) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (f *file) Write(p []byte) (int, error) {
	n, err := f.write(errorfs.OpFileWrite, p, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	return f.write(errorfs.OpFileWriteAt, p, offset)
}

// write writes as much of p as there is room for.
func (f *file) write(kind errorfs.OpKind, p []byte, offset int64) (n int, err error) {
	err = f.disk.do(kind, f.name, func() error {
		size := int64(len(f.inode.data))
		n = int(max(0, min(int64(len(p)), size+f.disk.free-offset)))
		if n > 0 {
			f.inode.write(p[:n], int(offset))
			f.disk.free -= int64(len(f.inode.data)) - size
		}
		if n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (f *file) Sync() error {
	err := f.disk.do(errorfs.OpFileSync, f.name, func() error { f.inode.sync(); return nil })
	if errors.Is(err, ErrDropped) {
		return nil
	}
	return err
}

func (f *file) SyncData() error { return f.Sync() }

// SyncTo promises nothing, like sync_file_range(2).
func (*file) SyncTo(int64) (bool, error) { return false, nil }

func (*file) Preallocate(_, _ int64) error { return nil }
func (*file) Prefetch(_, _ int64) error    { return nil }
func (*file) Fd() uintptr                  { return vfs.InvalidFd }
func (*file) Close() error                 { return nil }

func (f *file) Stat() (vfs.FileInfo, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	info := fileInfo{name: path.Base(f.name), size: int64(len(f.inode.data))}
	if f.inode.names != nil {
		info.mode = fs.ModeDir
	}
	return info, nil
}

type fileInfo struct {
	name string
	size int64
	mode fs.FileMode
}

func (i fileInfo) Name() string         { return i.name }
func (i fileInfo) Size() int64          { return i.size }
func (i fileInfo) Mode() fs.FileMode    { return i.mode }
func (i fileInfo) IsDir() bool          { return i.mode.IsDir() }
func (fileInfo) ModTime() time.Time     { return time.Time{} }
func (fileInfo) Sys() any               { return nil }
func (fileInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }
