package sim

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/env"
)

// DiskBytes is the size of a disk, all of which is free at first.
const DiskBytes = 1 << 40

// Disk is a [vfs.FS] in memory that knows which of its changes have been synced; see
// [Disk.AfterLoss]. It has no permissions, and no symbolic links.
//
// Pebble v2.1.7's own MemFS will not do. It copies a whole file at each sync (vfs/mem_fs.go:880),
// tears a write only at 4 KiB, and never lets an unsynced removal take effect.
type Disk struct {
	before atomic.Pointer[func(errorfs.Op) error]

	mu     sync.Mutex
	root   *inode
	free   int64
	newest string // the file that was created last
	locked map[string]bool
}

// NewDisk returns an empty disk.
func NewDisk() *Disk { return &Disk{root: newDir(), free: DiskBytes, locked: map[string]bool{}} }

// ErrDropped makes a sync succeed without doing anything, if a hook returns it. It lets a test prove
// that it would notice a missing one.
var ErrDropped = errors.New("the sync is dropped")

// Before sets the hook that is called before each operation, with no lock held. If it returns an
// error, the operation fails with that. A nil hook removes the last.
func (d *Disk) Before(hook func(errorfs.Op) error) { d.before.Store(&hook) }

// SetFree sets how many more bytes can be written. Deleting files frees none, as if another program
// were taking the space.
func (d *Disk) SetFree(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.free = bytes
}

// do runs one operation: the hook, and then act under the lock.
func (d *Disk) do(kind errorfs.OpKind, name string, act func() error) (err error) {
	if hook := d.before.Load(); hook != nil && *hook != nil {
		err = (*hook)(errorfs.Op{Kind: kind, Path: name})
	}
	if err == nil {
		d.mu.Lock()
		err = act()
		d.mu.Unlock()
	}
	if err == nil || err == io.EOF { //nolint:errorlint // readers must return io.EOF itself
		return err
	}
	return &fs.PathError{Op: "access", Path: name, Err: err}
}

// find returns the file or directory with that name, or nil. Every name starts at the root.
func (d *Disk) find(name string) *inode {
	n := d.root
	for part := range strings.SplitSeq(path.Clean("/"+name), "/") {
		if n != nil && part != "" {
			n = n.names[part]
		}
	}
	return n
}

// link makes name refer to n, or removes the name if n is nil.
func (d *Disk) link(name string, n *inode) error {
	dir := d.find(path.Dir(name))
	if dir == nil || dir.names == nil {
		return syscall.ENOENT
	}
	dir.change(names{path.Base(name): n})
	return nil
}

func (d *Disk) create(name string) (*inode, error) {
	n := new(inode)
	d.newest = name
	return n, d.link(name, n)
}

func (d *Disk) existing(name string) (*inode, error) {
	if n := d.find(name); n != nil {
		return n, nil
	}
	return nil, syscall.ENOENT
}

func (d *Disk) existingOrNew(name string) (*inode, error) {
	if n := d.find(name); n != nil {
		return n, nil
	}
	return d.create(name)
}

func (d *Disk) open(kind errorfs.OpKind, name string, get func(name string) (*inode, error)) (vfs.File, error) {
	f := &file{disk: d, name: name}
	err := d.do(kind, name, func() (err error) { f.inode, err = get(name); return err })
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Create implements [vfs.FS].
func (d *Disk) Create(name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(errorfs.OpCreate, name, d.create)
}

// Open implements [vfs.FS].
func (d *Disk) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	return d.open(errorfs.OpOpen, name, d.existing)
}

// OpenDir implements [vfs.FS].
func (d *Disk) OpenDir(name string) (vfs.File, error) {
	return d.open(errorfs.OpOpenDir, name, d.existing)
}

// OpenReadWrite implements [vfs.FS].
func (d *Disk) OpenReadWrite(name string, _ vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	return d.open(errorfs.OpOpen, name, d.existingOrNew)
}

// ReuseForWrite implements [vfs.FS].
func (d *Disk) ReuseForWrite(old, name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(errorfs.OpReuseForWrite, name, func(string) (*inode, error) { return d.rename(old, name) })
}

// Rename implements [vfs.FS], but only within one directory, which is all that the store needs.
func (d *Disk) Rename(old, name string) error {
	return d.do(errorfs.OpRename, name, func() error { _, err := d.rename(old, name); return err })
}

func (d *Disk) rename(old, name string) (*inode, error) {
	n, err := d.existing(old)
	switch {
	case err != nil:
		return nil, err
	case path.Dir(old) != path.Dir(name):
		return nil, syscall.EXDEV
	}
	d.find(path.Dir(name)).change(names{path.Base(old): nil, path.Base(name): n})
	return n, nil
}

// Link implements [vfs.FS].
func (d *Disk) Link(old, name string) error {
	return d.do(errorfs.OpLink, name, func() error {
		n, err := d.existing(old)
		switch {
		case err != nil:
			return err
		case d.find(name) != nil:
			return syscall.EEXIST
		}
		return d.link(name, n)
	})
}

// Remove implements [vfs.FS].
func (d *Disk) Remove(name string) error {
	return d.do(errorfs.OpRemove, name, func() error {
		n, err := d.existing(name)
		switch {
		case err != nil:
			return err
		case len(n.names) > 0:
			return syscall.ENOTEMPTY
		}
		return d.link(name, nil)
	})
}

// RemoveAll implements [vfs.FS]. It removes one name at a time, so a crash can leave a part.
func (d *Disk) RemoveAll(name string) error {
	return d.do(errorfs.OpRemoveAll, name, func() error { d.removeAll(name); return nil })
}

func (d *Disk) removeAll(name string) {
	if n := d.find(name); n != nil {
		for child := range n.names {
			d.removeAll(path.Join(name, child))
		}
		_ = d.link(name, nil) // its directory exists
	}
}

// MkdirAll implements [vfs.FS].
func (d *Disk) MkdirAll(name string, _ fs.FileMode) error {
	return d.do(errorfs.OpMkdirAll, name, func() error { return d.mkdirAll(path.Clean(name)) })
}

func (d *Disk) mkdirAll(name string) error {
	if d.find(name) != nil {
		return nil
	}
	if err := d.mkdirAll(path.Dir(name)); err != nil {
		return err
	}
	return d.link(name, newDir())
}

// Lock implements [vfs.FS], and serves as [env.Env.Lock]. A copy of the disk has no locks.
func (d *Disk) Lock(name string) (io.Closer, error) {
	err := d.do(errorfs.OpLock, name, func() error {
		if d.locked[name] {
			return env.ErrInUse
		}
		_, err := d.existingOrNew(name)
		d.locked[name] = err == nil
		return err
	})
	if err != nil {
		return nil, err
	}
	return lock{d, name}, nil
}

type lock struct {
	disk *Disk
	name string
}

func (l lock) Close() error {
	l.disk.mu.Lock()
	defer l.disk.mu.Unlock()
	delete(l.disk.locked, l.name)
	return nil
}

// List implements [vfs.FS].
func (d *Disk) List(name string) (listed []string, err error) {
	err = d.do(errorfs.OpList, name, func() error {
		n, err := d.existing(name)
		if err == nil {
			listed = slices.Sorted(maps.Keys(n.names))
		}
		return err
	})
	return listed, err
}

// Stat implements [vfs.FS].
func (d *Disk) Stat(name string) (vfs.FileInfo, error) {
	f, err := d.open(errorfs.OpStat, name, d.existing)
	if err != nil {
		return nil, err
	}
	return f.Stat()
}

// GetDiskUsage implements [vfs.FS].
func (d *Disk) GetDiskUsage(name string) (usage vfs.DiskUsage, err error) {
	err = d.do(errorfs.OpGetDiskUsage, name, func() error {
		usage = vfs.DiskUsage{AvailBytes: uint64(d.free), UsedBytes: uint64(DiskBytes - d.free), TotalBytes: DiskBytes}
		return nil
	})
	return usage, err
}

// PathBase implements [vfs.FS].
func (*Disk) PathBase(name string) string { return path.Base(name) }

// PathDir implements [vfs.FS].
func (*Disk) PathDir(name string) string { return path.Dir(name) }

// PathJoin implements [vfs.FS].
func (*Disk) PathJoin(parts ...string) string { return path.Join(parts...) }

// Unwrap implements [vfs.FS].
func (*Disk) Unwrap() vfs.FS { return nil }
