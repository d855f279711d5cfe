package lsm

import "github.com/cockroachdb/pebble/v2/vfs"

const (
	// Each stretch of zeros has room for writesAhead writes of the size that used up the last
	// stretch, within these bounds.
	writesAhead        = 64
	minZeros, maxZeros = 128 << 10, 2 << 20

	// Zeros are written one page at a time. A larger write would make the kernel cache the file in
	// larger units, and each later sync would write out a whole unit.
	page = 4 << 10
)

// zeroedFile is a write-ahead log that is filled with zeros ahead of its appends.
//
// A sync that only overwrites existing bytes need not wait for the filesystem's journal, and takes
// a third less time. Pebble reuses old logs for the same reason, but a new process has none to
// reuse until it has filled some. The zeros are harmless, because Pebble v2.1.7 reads them as the
// end of the log (record/record.go:433).
type zeroedFile struct {
	vfs.File
	offset int64 // where the next append goes
	size   int64 // of the file, including the zeros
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
