// Package crashfs is an in-memory filesystem for testing power loss. It calls a hook before each
// change, so that a test can copy what a power loss at that moment would leave behind. It can also
// drop syncs, which lets a test prove that it would notice a missing one.
//
// Pebble v2.1.7's errorfs cannot serve as the hook. It does not wrap a recycled write-ahead log
// (vfs/errorfs/errorfs.go:425). It also lets other calls run while the filesystem is cloned, and a
// clone can deadlock with Link, which takes the clone lock twice (vfs/mem_fs.go:255, 284).
package crashfs

import (
	"io/fs"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Step is one change to the disk. Kind is create, reuse, mkdir, link, rename, remove, write or sync.
type Step struct{ Kind, Path string }

func (s Step) String() string { return s.Kind + " " + s.Path }

// Disk is a [vfs.FS] whose steps never overlap.
type Disk struct {
	vfs.FS
	mem *vfs.MemFS

	mu     sync.Mutex
	before func(Step)
	drops  func(path string) bool
	newest string // the file that was created last
}

// New returns a disk backed by mem, which must come from [vfs.NewCrashableMem] or be a clone of one.
func New(mem *vfs.MemFS) *Disk { return &Disk{FS: mem, mem: mem} }

// Before sets the hook that is called before each step. No step runs while the hook does.
func (d *Disk) Before(f func(Step)) { d.Between(func() { d.before = f }) }

// DropSyncs makes syncs succeed without doing anything, for the paths that drops reports true for.
func (d *Disk) DropSyncs(drops func(path string) bool) { d.Between(func() { d.drops = drops }) }

// Between calls f while no step is under way.
func (d *Disk) Between(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func (d *Disk) step(kind, path string, take func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.before != nil {
		d.before(Step{kind, path})
	}
	return take()
}

func (d *Disk) openStep(kind, path string, open func() (vfs.File, error)) (opened vfs.File, err error) {
	err = d.step(kind, path, func() error {
		d.newest = path
		opened, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	return file{opened, d, path}, nil
}

// Create implements [vfs.FS].
func (d *Disk) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.openStep("create", path, func() (vfs.File, error) { return d.mem.Create(path, category) })
}

// ReuseForWrite implements [vfs.FS].
func (d *Disk) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.openStep("reuse", path, func() (vfs.File, error) { return d.mem.ReuseForWrite(old, path, category) })
}

// OpenDir implements [vfs.FS].
func (d *Disk) OpenDir(path string) (vfs.File, error) {
	dir, err := d.mem.OpenDir(path)
	if err != nil {
		return nil, err
	}
	return file{dir, d, path}, nil
}

// MkdirAll implements [vfs.FS].
func (d *Disk) MkdirAll(path string, perm fs.FileMode) error {
	return d.step("mkdir", path, func() error { return d.mem.MkdirAll(path, perm) })
}

// Link implements [vfs.FS].
func (d *Disk) Link(old, path string) error {
	return d.step("link", path, func() error { return d.mem.Link(old, path) })
}

// Rename implements [vfs.FS].
func (d *Disk) Rename(old, path string) error {
	return d.step("rename", path, func() error { return d.mem.Rename(old, path) })
}

// Remove implements [vfs.FS].
func (d *Disk) Remove(path string) error {
	return d.step("remove", path, func() error { return d.mem.Remove(path) })
}

// RemoveAll implements [vfs.FS].
func (d *Disk) RemoveAll(path string) error {
	return d.step("remove", path, func() error { return d.mem.RemoveAll(path) })
}

type file struct {
	vfs.File
	disk *Disk
	path string
}

func (f file) Write(p []byte) (n int, err error) {
	err = f.disk.step("write", f.path, func() error { n, err = f.File.Write(p); return err })
	return n, err
}

// WriteAt does not count as a step. Nearly all of its calls write zeros ahead of a write-ahead log,
// as part of a Write that is a step already.
func (f file) WriteAt(p []byte, offset int64) (n int, err error) {
	f.disk.Between(func() { n, err = f.File.WriteAt(p, offset) })
	return n, err
}

func (f file) SyncData() error { return f.Sync() }

func (f file) Sync() error {
	return f.disk.step("sync", f.path, func() error {
		if f.disk.drops != nil && f.disk.drops(f.path) {
			return nil
		}
		return f.File.Sync()
	})
}
