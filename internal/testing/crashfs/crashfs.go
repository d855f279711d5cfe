// Package crashfs is a disk in memory for tests of power loss. It stops before
// each step that changes it, so that a test can take what a loss at that moment
// would leave, and it can drop syncs, to show that the test would miss them.
//
// Pebble's errorfs cannot do this. It does not see a recycled log's file, and it
// lets other steps run during a clone, which can deadlock with a link.
package crashfs

import (
	"io/fs"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Step is one change to the disk.
type Step struct{ Kind, Path string }

func (s Step) String() string { return s.Kind + " " + s.Path }

// Disk is a [vfs.FS] that takes one step at a time.
type Disk struct {
	vfs.FS
	mem *vfs.MemFS

	mu     sync.Mutex
	before func(Step)
	drops  func(path string) bool
	newest string // the file that was created last
}

// New returns a disk that holds mem, which must be crashable.
func New(mem *vfs.MemFS) *Disk { return &Disk{FS: mem, mem: mem} }

// Before has f called before each step from now on, while no other is under way.
func (d *Disk) Before(f func(Step)) { d.Between(func() { d.before = f }) }

// DropSyncs makes a sync do nothing, and succeed, if drops says so of its path.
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

// WriteAt is no step of its own: it only writes zeros, as part of a log's Write.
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
