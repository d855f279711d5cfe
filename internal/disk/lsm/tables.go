package lsm

import (
	"bufio"
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const tableWriteBytes = 256 << 10

// bufferedTablesFS gathers the writes to a new table. Pebble makes a system call
// for each block of 4 KiB, and reads a table only after it has synced it.
type bufferedTablesFS struct{ vfs.FS }

func (fs bufferedTablesFS) Unwrap() vfs.FS { return fs.FS }

func (fs bufferedTablesFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return f, err
	}
	return bufferedFile{f, bufio.NewWriterSize(f, tableWriteBytes)}, nil
}

type bufferedFile struct {
	vfs.File
	buffer *bufio.Writer
}

func (f bufferedFile) Write(p []byte) (int, error) { return f.buffer.Write(p) }
func (f bufferedFile) Sync() error                 { return errors.Join(f.buffer.Flush(), f.File.Sync()) }
func (f bufferedFile) SyncData() error             { return errors.Join(f.buffer.Flush(), f.File.SyncData()) }
func (f bufferedFile) Close() error                { return errors.Join(f.buffer.Flush(), f.File.Close()) }

func (f bufferedFile) SyncTo(length int64) (bool, error) {
	if err := f.buffer.Flush(); err != nil {
		return false, err
	}
	return f.File.SyncTo(length)
}
