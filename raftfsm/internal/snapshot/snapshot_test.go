package snapshot

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/testing/sim"
)

var files = map[string]string{"000001.sst": "a table", "MANIFEST": "a manifest", "marker": ""}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, fs vfs.FS) *Store {
	t.Helper()
	s, err := Open(fs, "/snapshots", disk.NewFatal())
	must(t, err)
	return s
}

func create(t *testing.T, s *Store, index uint64) *Sink {
	t.Helper()
	sink, err := s.Create(1, index, 3, raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a@n1"}}}, 1, nil)
	must(t, err)
	return sink.(*Sink)
}

// take makes a snapshot of files.
func take(t *testing.T, s *Store, index uint64) error {
	t.Helper()
	sink := create(t, s, index)
	must(t, sink.Fill(checkpointAt(s, index+2)))
	return sink.Close()
}

func checkpointAt(s *Store, applied uint64) func(string) (uint64, error) {
	return func(dir string) (uint64, error) {
		err := disk.MkdirAll(s.fs, dir)
		for name, text := range files {
			err = errors.Join(err, disk.Create(s.fs, s.fs.PathJoin(dir, name), strings.NewReader(text)))
		}
		return applied, errors.Join(err, disk.SyncDir(s.fs, dir))
	}
}

func stream(t *testing.T, s *Store) []byte {
	t.Helper()
	meta, r, err := s.Open(s.Newest().id)
	must(t, err)
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil || int64(len(data)) != meta.Size {
		t.Fatalf("read %d bytes of %d: %v", len(data), meta.Size, err)
	}
	return data
}

func receive(t *testing.T, s *Store, data []byte) error {
	t.Helper()
	sink := create(t, s, 7)
	if _, err := sink.Write(data); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func wantStored(t *testing.T, s *Store, count int) {
	t.Helper()
	if names, _ := s.fs.List(s.dir); len(names) != count {
		t.Fatalf("the store holds %v, want %d", names, count)
	}
}

func TestAReceivedSnapshotIsWholeAndDurable(t *testing.T) {
	sender, disk := open(t, vfs.NewMem()), sim.NewDisk()
	must(t, take(t, sender, 7))
	sent := stream(t, sender)
	must(t, receive(t, open(t, disk), sent))

	afterLoss := open(t, disk.AfterLoss(sim.Nothing, rand.New(rand.NewPCG(0, 0))))
	list, _ := afterLoss.List()
	if len(list) != 1 || list[0].Index != 7 || list[0].Term != 3 || list[0].Configuration.Servers[0].Address != "a@n1" ||
		afterLoss.Newest().Manifest.AppliedIndex != 9 || !bytes.Equal(stream(t, afterLoss), sent) {
		t.Errorf("after a power loss it has %+v", list)
	}
}

func TestADamagedStreamLeavesNothing(t *testing.T) {
	sender, receiver := open(t, vfs.NewMem()), open(t, vfs.NewMem())
	must(t, take(t, sender, 7))
	sent := stream(t, sender)
	damaged := [][]byte{append(slices.Clone(sent), 0)}
	for i := range sent {
		flipped := slices.Clone(sent)
		flipped[i] ^= 1
		damaged = append(damaged, flipped, sent[:i])
	}
	manifests := []*Manifest{{Version: version + 1}}
	for _, name := range []string{"../meta", "..", "a/b", "", "a\x00", strings.Repeat("a", 256)} {
		manifests = append(manifests, &Manifest{Version: version, Files: []*Manifest_File{{Name: name}}})
	}
	for _, manifest := range manifests {
		var buf bytes.Buffer
		must(t, writeMessage(&buf, manifest))
		buf.Write(make([]byte, crc32.Size*len(manifest.Files))) // the checksum of an empty file
		damaged = append(damaged, buf.Bytes())
	}
	for _, data := range damaged {
		if receive(t, receiver, data) == nil {
			t.Fatalf("it took %q for %q", data, sent)
		}
		wantStored(t, receiver, 0)
	}
	must(t, receiver.fatal.Err()) // its disk is sound
}

func TestADiskThatFailsAtAnyStepOfStoringASnapshotSetsTheFatalError(t *testing.T) {
	sender := open(t, vfs.NewMem())
	must(t, take(t, sender, 7))
	sent := stream(t, sender)
	for name, fill := range map[string]func(sound vfs.FS, sink *Sink) error{
		"received": func(_ vfs.FS, sink *Sink) error { _, err := sink.Write(sent); return err },
		// The checkpoint is written to the sound disk, because the state machine reports its own failures.
		"taken": func(sound vfs.FS, sink *Sink) error { return sink.Fill(checkpointAt(&Store{fs: sound}, 9)) },
	} {
		for step := 1; ; step++ {
			var left int
			var failed errorfs.Op
			sound := vfs.NewMem()
			s := open(t, errorfs.Wrap(sound, errorfs.InjectorFunc(func(op errorfs.Op) error {
				left--
				if left != 0 {
					return nil
				}
				failed = op
				return errorfs.ErrInjected
			})))
			left = step
			sink, err := s.Create(1, 7, 3, raft.Configuration{}, 1, nil)
			if err == nil {
				err = errors.Join(fill(sound, sink.(*Sink)), sink.Close())
			}
			if left > 0 { // there are no more steps
				must(t, err)
				break
			}
			if err == nil || !errors.Is(s.fatal.Err(), errorfs.ErrInjected) || s.Newest() != nil {
				t.Errorf("%s: %+v failed, and gave %v; the fatal error is %v", name, failed, err, s.fatal.Err())
			}
		}
	}
}

func TestOnlyTheNewestIsKeptOnceItsReadersAreDone(t *testing.T) {
	s := open(t, vfs.NewMem())
	must(t, take(t, s, 7))
	_, reader, err := s.Open(s.Newest().id)
	must(t, err)
	must(t, take(t, s, 10))
	if take(t, s, 9) == nil || s.Newest().Index != 10 {
		t.Errorf("an older snapshot has replaced the newest")
	}
	must(t, s.fatal.Err())
	wantStored(t, s, 2)
	_, err = io.ReadAll(reader)
	must(t, errors.Join(err, reader.Close()))
	wantStored(t, s, 1)

	create(t, s, 11) // and then the process dies
	s = open(t, s.fs)
	if s.Newest().Index != 10 {
		t.Errorf("the newest is now %d", s.Newest().Index)
	}
	wantStored(t, s, 1)
}

func TestASnapshotIsRetakenOnlyFromAStateThatHasAllOfIt(t *testing.T) {
	s := open(t, vfs.NewMem())
	must(t, take(t, s, 7))
	first := s.Newest()
	if err := first.Retake(checkpointAt(s, 8)); err == nil || s.Newest() != first {
		t.Errorf("it had entry 9, and was retaken at 8: %v", err)
	}
	must(t, first.Retake(checkpointAt(s, 9)))
	if again := s.Newest(); again == first || !proto.Equal(again.Meta, first.Meta) {
		t.Errorf("%v was retaken as %v", first.Meta, again.Meta)
	}
}
