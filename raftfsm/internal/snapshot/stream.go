package snapshot

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"regexp"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/raftfsm/internal/frame"
)

const (
	version         = 1 // of a stream, and of a stored snapshot
	maxMessageBytes = 16 << 20
)

// fileName matches the names of a checkpoint's files. It excludes paths, and any name that a healthy
// filesystem might reject, because failing to create a received file stops the node.
var fileName = regexp.MustCompile(`^\w[\w.-]*$`)

func newChecksum() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// describe returns the manifest of the checkpoint in dir.
func describe(fs vfs.FS, dir string, applied uint64) (*Manifest, error) {
	names, err := fs.List(dir)
	if err != nil {
		return nil, err
	}
	manifest := &Manifest{Version: version, AppliedIndex: applied}
	for _, name := range slices.Sorted(slices.Values(names)) {
		info, err := fs.Stat(fs.PathJoin(dir, name))
		if err != nil {
			return nil, err
		}
		manifest.Files = append(manifest.Files, &Manifest_File{Name: name, Size: info.Size()})
	}
	return manifest, nil
}

// checkManifest refuses a manifest of another version, or one whose files cannot safely be created.
func checkManifest(manifest *Manifest) error {
	if manifest.GetVersion() != version {
		return fmt.Errorf("it has version %d, and this release reads %d; use a newer onceward", manifest.GetVersion(), version)
	}
	taken := map[string]bool{} // a second file of the same name would overwrite the first
	for _, file := range manifest.Files {
		if len(file.Name) > 255 || !fileName.MatchString(file.Name) || taken[file.Name] || file.Size < 0 {
			return fmt.Errorf("it lists the impossible file %.100q", file.Name)
		}
		taken[file.Name] = true
	}
	return nil
}

// streamSize returns exactly how many bytes pack writes. Raft sends the size ahead of the stream.
func streamSize(manifest *Manifest) int64 {
	size := int64(protowire.SizeBytes(proto.Size(manifest)) + crc32.Size)
	for _, file := range manifest.Files {
		size += file.Size + crc32.Size
	}
	return size
}

// pack writes the checkpoint in dir as a stream.
func pack(w io.Writer, fs vfs.FS, dir string, manifest *Manifest) error {
	if err := writeMessage(w, manifest); err != nil {
		return err
	}
	for _, file := range manifest.Files {
		err := writePart(w, func(part io.Writer) error {
			f, err := fs.Open(fs.PathJoin(dir, file.Name), vfs.SequentialReadsOption)
			if err != nil {
				return err
			}
			_, err = io.CopyN(part, f, file.Size)
			return errors.Join(err, f.Close())
		})
		if err != nil {
			return fmt.Errorf("send %s: %w", file.Name, err)
		}
	}
	return nil
}

// unpack durably writes the files of a stream into the new directory dir. The stream may be damaged
// or end early. But it must return no error other than io.EOF, because unpack cannot tell a read
// error from a disk error, and would stop the node.
func (s *Store) unpack(stream io.Reader, dir string) (*Manifest, error) {
	r := bufio.NewReaderSize(stream, 256<<10)
	manifest := new(Manifest)
	err := readMessage(r, manifest)
	if err == nil {
		err = checkManifest(manifest)
	}
	if err != nil {
		return nil, fmt.Errorf("receive a snapshot: %w", err)
	}
	if err := disk.MkdirAll(s.fs, dir); err != nil {
		return nil, s.stopOn(err)
	}
	for _, file := range manifest.Files {
		err := readPart(r, func(part io.Reader) error {
			return s.stopOn(disk.Create(s.fs, s.fs.PathJoin(dir, file.Name), io.LimitReader(part, file.Size)))
		})
		if err != nil {
			return nil, fmt.Errorf("receive %s: %w", file.Name, err)
		}
	}
	if _, err := r.ReadByte(); !errors.Is(err, io.EOF) {
		return nil, errors.New("receive a snapshot: it goes on after its last file")
	}
	return manifest, s.stopOn(disk.SyncDir(s.fs, dir))
}

func writeMessage(w io.Writer, m proto.Message) error {
	return writePart(w, func(part io.Writer) error {
		_, err := protodelim.MarshalTo(part, m)
		return err
	})
}

func readMessage(r io.Reader, m proto.Message) error {
	return readPart(r, func(part io.Reader) error { return frame.Read(part, m, maxMessageBytes) })
}

// writePart calls write, and then appends the checksum of the bytes that it wrote.
func writePart(w io.Writer, write func(io.Writer) error) error {
	sum := newChecksum()
	if err := write(io.MultiWriter(w, sum)); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

// readPart calls read, and then checks the bytes that it consumed against the checksum after them.
func readPart(r io.Reader, read func(io.Reader) error) error {
	sum := newChecksum()
	if err := read(io.TeeReader(r, sum)); err != nil {
		return err
	}
	sent := make([]byte, crc32.Size)
	if _, err := io.ReadFull(r, sent); err != nil {
		return fmt.Errorf("it is cut short: %w", err)
	}
	if !bytes.Equal(sent, sum.Sum(nil)) {
		return errors.New("its checksum is wrong")
	}
	return nil
}
