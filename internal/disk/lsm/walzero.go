package lsm

import "github.com/cockroachdb/pebble/v2/vfs"

const (
	// Each stretch of zeros has room for writesAhead writes of the usual size, and is at least minZeros.
	writesAhead = 64
	minZeros    = 128 << 10

	// Writes that are usually larger than this get no zeros. To write their bytes twice would cost more
	// than their syncs save, and every caller would wait while a long stretch was synced.
	maxUsualBytes = 4 << 10

	// Zeros are written one page at a time. A larger write would make the kernel cache the file in
	// larger units, and each later sync would write out a whole unit.
	page = 4 << 10
)

// zeroedFile is a write-ahead log that is filled with zeros ahead of its appends, while those are small.
//
// A sync that only overwrites existing bytes need not wait for the filesystem's journal, and takes
// a third less time. Pebble reuses old logs for the same reason, but a new process has none to
// reuse until it has filled some. The zeros are harmless, because Pebble v2.1.7 reads them as the
// end of the log (record/record.go:433).
type zeroedFile struct {
	vfs.File
	offset int64 // where the next append goes
	size   int64 // of the file, including the zeros
	usual  int64 // the moving average of the appends' sizes
}

func (f *zeroedFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.offset, f.usual = f.offset+int64(n), (7*f.usual+int64(n))/8
	f.size = max(f.size, f.offset)
	if f.offset < f.size || f.usual > maxUsualBytes {
		return n, err
	}
	zeros := make([]byte, page)
	for ahead := max(minZeros, writesAhead*f.usual); err == nil && f.size < f.offset+ahead; {
		var written int
		written, err = f.WriteAt(zeros[f.size%page:], f.size)
		f.size += int64(written)
	}
	return n, err
}
