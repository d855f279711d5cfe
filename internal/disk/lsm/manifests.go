package lsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

const (
	manifestPrefix = "MANIFEST-"
	manifestMarker = "manifest"

	sumFile     = "CHECKSUM"
	maxSumBytes = 64
)

// summedManifestsFS notes beside a manifest what has been synced of it.
//
// Pebble takes damage in a manifest for a write that a crash cut short, and opens
// without the tables that the rest had added. A checkpoint's manifest is written
// through this too, so the note goes wherever the checkpoint does.
type summedManifestsFS struct{ vfs.FS }

func (fs summedManifestsFS) Unwrap() vfs.FS { return fs.FS }

func (fs summedManifestsFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasPrefix(fs.PathBase(name), manifestPrefix) {
		return f, err
	}
	return &summedFile{File: f, fs: fs.FS, dir: fs.PathDir(name), written: manifestSum{name: fs.PathBase(name)}}, nil
}

type summedFile struct {
	vfs.File
	fs      vfs.FS
	dir     string
	written manifestSum
}

func (f *summedFile) Write(p []byte) (int, error) {
	_, _ = f.written.Write(p) // first, since a file may change what it is given
	return f.File.Write(p)
}

func (f *summedFile) Sync() error     { return f.noteAfter(f.File.Sync) }
func (f *summedFile) SyncData() error { return f.noteAfter(f.File.SyncData) }

// noteAfter writes the note after the sync, so that it never says too much, and before
// Pebble deletes what the change has made obsolete.
func (f *summedFile) noteAfter(sync func() error) error {
	if err := sync(); err != nil {
		return err
	}
	note, err := f.fs.OpenReadWrite(f.fs.PathJoin(f.dir, sumFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = note.WriteAt(f.written.encode(), 0) // names never get shorter
	return errors.Join(err, note.SyncData(), note.Close())
}

// manifestSum describes the start of a manifest.
type manifestSum struct {
	size uint64
	crc  uint32
	name string
}

func (s *manifestSum) Write(p []byte) (int, error) {
	s.size, s.crc = s.size+uint64(len(p)), crc32.Update(s.crc, crc32.IEEETable, p)
	return len(p), nil
}

func (s *manifestSum) encode() []byte {
	data := append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, s.size), s.crc), s.name...)
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// readSum returns the note in dir. One that is missing, torn or damaged names no manifest.
func readSum(fs vfs.FS, dir string) (manifestSum, error) {
	const nameAt = 8 + crc32.Size
	var data bytes.Buffer
	if err := readStart(fs, fs.PathJoin(dir, sumFile), maxSumBytes, &data); err != nil && !errors.Is(err, os.ErrNotExist) {
		return manifestSum{}, err
	}
	if b := data.Bytes(); len(b) > nameAt+crc32.Size {
		sum := manifestSum{binary.BigEndian.Uint64(b), binary.BigEndian.Uint32(b[8:]), string(b[nameAt : len(b)-crc32.Size])}
		if bytes.Equal(b, sum.encode()) {
			return sum, nil
		}
	}
	return manifestSum{}, nil
}

// checkManifest refuses a database whose manifest does not begin with what was synced.
func checkManifest(fs vfs.FS, dir string) error {
	synced, err := readSum(fs, dir)
	if err != nil || synced.name == "" {
		return err
	}
	// A crash can come between the sync of a new manifest and the move of the marker.
	if current, err := atomicfs.ReadMarker(fs, dir, manifestMarker); err != nil || current != synced.name {
		return err
	}
	path, found := fs.PathJoin(dir, synced.name), manifestSum{name: synced.name}
	if err := readStart(fs, path, synced.size, &found); err != nil {
		return err
	}
	if found != synced {
		return fmt.Errorf("%s is damaged: it does not begin with the %d bytes that were synced", path, synced.size)
	}
	return nil
}

func readStart(fs vfs.FS, path string, size uint64, to io.Writer) error {
	f, err := fs.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, io.LimitReader(f, int64(size)))
	return errors.Join(err, f.Close())
}
