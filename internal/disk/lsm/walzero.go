package lsm

import "github.com/cockroachdb/pebble/v2/vfs"

const (
	// The zeros make room for this many writes like the one that ran out of them.
	writesAhead        = 64
	minZeros, maxZeros = 128 << 10, 2 << 20

	page = 4 << 10 // a larger write makes a larger unit of the page cache, which each sync then writes whole
)

// zeroedLogsFS writes zeros ahead of the appends to a write-ahead log.
//
// A sync that only overwrites a file need not wait for the filesystem's journal,
// and takes a third less time. Pebble reuses its logs for that reason, but only
// after it has filled some. It reads zeros as the end of a log.
type zeroedLogsFS struct{ vfs.FS }

func (fs zeroedLogsFS) Unwrap() vfs.FS { return fs.FS }

func (fs zeroedLogsFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.FS.Create(name, category)
	if err != nil || !isLog(name) {
		return f, err
	}
	return &zeroedFile{File: f}, nil
}

func (fs zeroedLogsFS) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	info, err := fs.Stat(oldName)
	if err != nil {
		return nil, err
	}
	f, err := fs.FS.ReuseForWrite(oldName, name, category)
	if err != nil {
		return nil, err
	}
	return &zeroedFile{File: f, size: info.Size()}, nil
}

type zeroedFile struct {
	vfs.File
	offset, size int64
}

func (f *zeroedFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.offset += int64(n)
	if f.offset < f.size {
		return n, err
	}
	f.size = f.offset
	zeros := make([]byte, page)
	for ahead := min(max(minZeros, writesAhead*int64(n)), maxZeros); err == nil && f.size < f.offset+ahead; {
		var written int
		written, err = f.WriteAt(zeros[f.size%page:], f.size)
		f.size += int64(written)
	}
	return n, err
}
