package lsm

import (
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
)

// failStop keeps write errors from reaching Pebble, which would end the process. onceward is also
// a library, and must not do that to the program that embeds it.
//
// Pebble v2.1.7 handles a failed write in one of three ways. It calls Fatalf (db.go:885,
// version_set.go:671). It panics, perhaps on a goroutine of its own (vfs/atomicfs/marker.go:231).
// Or, when it rotates its write-ahead log, it panics with its mutex unlocked (db.go:2822), and
// unwinding then unlocks the mutex again, which no recover can catch.
//
// So a failed write sets the store's fatal error, and the goroutine that made the write blocks for
// ever. The files are then as a crash would leave them, and Pebble can recover from a crash.
type failStop struct {
	fatal *disk.Fatal
	armed atomic.Bool // set once the database is open; until then Pebble gets errors and returns them
}

// halt sets the fatal error and never returns.
func (s *failStop) halt(err error) {
	_ = s.fatal.Set(err)
	select {}
}

// check halts if err is an error and the database is open. Otherwise it returns err.
func (s *failStop) check(err error) error {
	if err != nil && s.armed.Load() {
		s.halt(err)
	}
	return err
}

// file checks the result of opening a file, and wraps the file so that its writes are checked too.
func (s *failStop) file(f vfs.File, err error) (vfs.File, error) {
	if s.check(err) != nil {
		return nil, err
	}
	return failStopFile{f, s}, nil
}

// failStopFS sends the errors of the files that Pebble writes through a [failStop].
type failStopFS struct {
	vfs.FS
	stop *failStop

	// tables is armed from the start. Tables are written in the background, so their errors never
	// come back from Open, which waits while Pebble v2.1.7 retries the flush for ever (open.go:535).
	tables *failStop
}

func (fs failStopFS) Unwrap() vfs.FS { return fs.FS }

func (fs failStopFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasSuffix(name, ".sst") {
		return fs.tables.file(fs.FS.Create(name, category))
	}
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
