package datadir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
)

// checkedFile is a small file of JSON, with the CRC-32 of its value as written.
type checkedFile struct {
	Value    json.RawMessage `json:"value"`
	Checksum uint32          `json:"checksum"`
}

// Write replaces a small file in the directory with value, durably.
func (d *Dir) Write(name string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	data, _ := json.Marshal(checkedFile{encoded, crc32.ChecksumIEEE(encoded)}) // the value is JSON already
	if err := disk.Replace(vfs.Default, d.Path(name), bytes.NewReader(data)); err != nil {
		return fmt.Errorf("write %s: %w", d.Path(name), err)
	}
	return nil
}

// Read fills in value from what [Dir.Write] wrote. If there is no such file, it
// leaves value as it is.
func (d *Dir) Read(name string, value any) error {
	data, err := os.ReadFile(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var file checkedFile
	if json.Unmarshal(data, &file) != nil || file.Checksum != crc32.ChecksumIEEE(file.Value) || json.Unmarshal(file.Value, value) != nil {
		return fmt.Errorf("%s is damaged or has been edited; it holds no records, so check that the clock is right, and delete it", d.Path(name))
	}
	return nil
}
