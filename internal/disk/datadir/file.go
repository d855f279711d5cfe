package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"

	json "github.com/go-json-experiment/json/v1"

	"github.com/onceward/onceward/internal/disk"
)

// checkedFile is the format of [Dir.Write]: a JSON value, and the CRC-32 of its encoding.
type checkedFile struct {
	Value    json.RawMessage `json:"value"`
	Checksum uint32          `json:"checksum"`
}

// Write durably replaces the named file in the directory with value, as JSON with a checksum.
func (d *Dir) Write(name string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	data, _ := json.Marshal(checkedFile{encoded, crc32.ChecksumIEEE(encoded)}) // cannot fail: encoded is valid JSON
	if err := disk.Replace(d.env.FS, d.Path(name), bytes.NewReader(data)); err != nil {
		return fmt.Errorf("write %s: %w", d.Path(name), err)
	}
	return nil
}

// Read decodes a file that [Dir.Write] wrote into value. If the file does not exist, Read leaves
// value unchanged and returns nil.
func (d *Dir) Read(name string, value any) error {
	data, err := disk.ReadFile(d.env.FS, d.Path(name))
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
