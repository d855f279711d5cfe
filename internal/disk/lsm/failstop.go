package lsm

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
)

// failStop keeps write errors from reaching Pebble.
//
// Pebble answers a failed write by ending the process: through Fatalf, through
// a panic on a goroutine of its own, or, when it rotates its log, through a
// panic that unlocks an unlocked mutex, which nothing can recover. A library
// must not do that to its host. So a failed write trips the latch, and its
// goroutine waits for ever. To the disk that is a crash, which Pebble survives.
type failStop struct {
	fatal *disk.Fatal
	armed atomic.Bool // until it is open, Pebble returns its errors
}

func (s *failStop) halt(err error) {
	_ = s.fatal.Set(err)
	select {}
}

func (s *failStop) check(err error) error {
	if err != nil && s.armed.Load() {
		s.halt(err)
	}
	return err
}

func (s *failStop) file(f vfs.File, err error) (vfs.File, error) {
	if s.check(err) != nil {
		return nil, err
	}
	return failStopFile{f, s}, nil
}

type failStopFS struct {
	vfs.FS
	stop *failStop
}

func (fs failStopFS) Unwrap() vfs.FS { return fs.FS }

func (fs failStopFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.stop.file(fs.FS.Create(name, category))
}

func (fs failStopFS) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.stop.file(fs.FS.ReuseForWrite(oldName, name, category))
}

func (fs failStopFS) OpenDir(name string) (vfs.File, error) { return fs.stop.file(fs.FS.OpenDir(name)) }

type failStopFile struct {
	vfs.File
	stop *failStop
}

func (f failStopFile) Sync() error     { return f.stop.check(f.File.Sync()) }
func (f failStopFile) SyncData() error { return f.stop.check(f.File.SyncData()) }
func (f failStopFile) Close() error    { return f.stop.check(f.File.Close()) }

func (f failStopFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	return n, f.stop.check(err)
}

func (f failStopFile) SyncTo(length int64) (bool, error) {
	full, err := f.File.SyncTo(length)
	return full, f.stop.check(err)
}

func (f failStopFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	return info, f.stop.check(err)
}
