package lsm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"

	"github.com/onceward/onceward/internal/disk"
)

const (
	manifestPrefix = "MANIFEST-"
	manifestMarker = "manifest" // the name of Pebble's marker for the current manifest

	sumFile     = "CHECKSUM" // holds an encoded manifestSum
	maxSumBytes = 64
)

// summedFile is a manifest that is being written. After each sync it records the manifest's size
// and checksum in the CHECKSUM file beside it, for [checkManifest].
//
// Pebble v2.1.7 treats damage anywhere in a manifest as a write that a crash interrupted
// (version_set.go:247), and opens without the tables that the rest of the manifest had added. A
// checkpoint's manifest is written through a summedFile too, so a checkpoint has its own CHECKSUM.
type summedFile struct {
	vfs.File
	fs      vfs.FS
	dir     string
	written manifestSum
}

func (f *summedFile) Write(p []byte) (int, error) {
	_, _ = f.written.Write(p) // first, because a vfs.File is allowed to modify p
	return f.File.Write(p)
}

func (f *summedFile) Sync() error     { return f.syncAndRecord(f.File.Sync) }
func (f *summedFile) SyncData() error { return f.syncAndRecord(f.File.SyncData) }

// syncAndRecord syncs the manifest and then the CHECKSUM file. In that order, the checksum never
// covers unsynced bytes, and it is durable before Pebble deletes the files that the manifest's
// latest change has made obsolete.
func (f *summedFile) syncAndRecord(sync func() error) error {
	if err := sync(); err != nil {
		return err
	}
	file, err := f.fs.OpenReadWrite(f.fs.PathJoin(f.dir, sumFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(f.written.encode(), 0) // no need to truncate: manifest names never get shorter
	return errors.Join(err, file.SyncData(), file.Close())
}

// manifestSum is the checksum of the first size bytes of the named manifest.
type manifestSum struct {
	size uint64
	crc  uint32
	name string
}

// Write extends the checksum over p.
func (s *manifestSum) Write(p []byte) (int, error) {
	s.size, s.crc = s.size+uint64(len(p)), crc32.Update(s.crc, crc32.IEEETable, p)
	return len(p), nil
}

func (s *manifestSum) encode() []byte {
	data := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, s.size), s.crc)
	return disk.AppendChecksum(append(data, s.name...))
}

// readSum reads the CHECKSUM file in dir. It returns the zero value if the file is missing, torn
// or damaged.
func readSum(fs vfs.FS, dir string) (manifestSum, error) {
	const nameAt = 8 + crc32.Size
	data, err := disk.ReadChecksummed(fs, fs.PathJoin(dir, sumFile), maxSumBytes)
	if err != nil || len(data) <= nameAt {
		return manifestSum{}, err
	}
	return manifestSum{binary.BigEndian.Uint64(data), binary.BigEndian.Uint32(data[8:]), string(data[nameAt:])}, nil
}

// checkManifest refuses a database whose manifest does not begin with the bytes that were synced.
func checkManifest(fs vfs.FS, dir string) error {
	synced, err := readSum(fs, dir)
	if err != nil || synced.name == "" {
		return err
	}
	// After a crash, CHECKSUM may describe a new manifest that had not yet become the current one.
	if current, err := atomicfs.ReadMarker(fs, dir, manifestMarker); err != nil || current != synced.name {
		return err
	}
	path, found := fs.PathJoin(dir, synced.name), manifestSum{name: synced.name}
	f, err := fs.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(&found, io.LimitReader(f, int64(synced.size)))
	if err == nil && found != synced {
		return fmt.Errorf("%s is damaged: it does not begin with the %d bytes that were synced", path, synced.size)
	}
	return err
}
