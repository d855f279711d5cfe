package snapshot

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// FuzzUnpack builds its stream, since a mutated one would not get past the checksums.
// Then it may damage it.
func FuzzUnpack(f *testing.F) {
	f.Add("000001.sst MANIFEST marker", "a table,a manifest,", uint16(0), []byte{})
	f.Add("a b", "1,2", uint16(3), []byte{0xff})
	f.Add("../meta", "", uint16(0), []byte{})
	f.Add(".", "1", uint16(0), []byte{})
	f.Add("a a", "1,2", uint16(0), []byte{})
	f.Fuzz(func(t *testing.T, names, contents string, at uint16, damage []byte) {
		manifest, texts := &Manifest{Version: version}, strings.Split(contents, ",")
		for i, name := range strings.Fields(strings.ToValidUTF8(names, "")) {
			manifest.Files = append(manifest.Files, &Manifest_File{Name: name, Size: int64(len(texts[i%len(texts)]))})
		}
		var sound bytes.Buffer
		must(t, writeMessage(&sound, manifest))
		for i := range manifest.Files {
			must(t, writePart(&sound, func(part io.Writer) error {
				_, err := io.WriteString(part, texts[i%len(texts)])
				return err
			}))
		}
		sent := slices.Clone(sound.Bytes())
		copy(sent[int(at)%len(sent):], damage)

		fs := vfs.NewMem()
		s := open(t, fs)
		got, err := s.unpack(bytes.NewReader(sent), "/in/here")
		must(t, s.fatal.Err())
		if beside, _ := fs.List("/in"); len(beside) > 1 {
			t.Fatalf("it wrote outside its directory:\n%s", fs)
		} else if err != nil {
			return
		}
		onDisk, err := describe(fs, "/in/here", got.AppliedIndex)
		must(t, err)
		var again bytes.Buffer
		must(t, pack(&again, fs, "/in/here", got))
		if len(onDisk.Files) != len(got.Files) || !bytes.Equal(again.Bytes(), sent) {
			t.Fatalf("it took %v, and has\n%s", got, fs)
		}
	})
}
