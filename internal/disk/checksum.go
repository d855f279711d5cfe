package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// AppendChecksum appends the CRC-32 of data to data. [ReadChecksummed] reads the result back.
func AppendChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// ReadChecksummed reads at most limit bytes of a file that ends with its own CRC-32, and returns
// the data before the checksum. If the file is missing, torn or damaged, it returns no data and
// no error: such files are overwritten in place, so a power loss can leave them in any of those
// states.
func ReadChecksummed(fsys vfs.FS, path string, limit int64) ([]byte, error) {
	f, err := fsys.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	stored, err := io.ReadAll(io.LimitReader(f, limit))
	data := bytes.Clone(stored[:max(len(stored)-crc32.Size, 0)])
	if err != nil || !bytes.Equal(stored, AppendChecksum(data)) {
		return nil, err
	}
	return data, nil
}
