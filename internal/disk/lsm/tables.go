package lsm

import (
	"bufio"
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const tableWriteBytes = 256 << 10

// bufferedFile is a new table whose writes are buffered. Pebble v2.1.7 has a buffer of only 4 KiB
// (objstorage/objstorageprovider/vfs_writable.go:30), so it makes a system call for each block.
// A larger buffer is safe because Pebble reads a table only after it has synced it.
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
