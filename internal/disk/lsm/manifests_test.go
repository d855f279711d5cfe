package lsm

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openAt(dir string, logged, create bool) (*DB, error) {
	opts := &pebble.Options{FS: vfs.Default, DisableWAL: !logged, ErrorIfNotExists: !create}
	return Open(dir, opts, disk.NewFatal(), slog.New(slog.DiscardHandler))
}

// flushed returns a database whose manifest ends with a flush, and a checkpoint of it.
// If logged is set, the database also has a later write in its write-ahead log.
func flushed(t *testing.T, logged bool) (dir, checkpoint string) {
	dir, checkpoint = t.TempDir(), filepath.Join(t.TempDir(), "checkpoint")
	db, err := openAt(dir, logged, true)
	must(t, err)
	for _, key := range []string{"a", "b"} {
		must(t, errors.Join(db.Set([]byte(key), nil, pebble.NoSync), db.Flush()))
	}
	must(t, errors.Join(db.Set([]byte("c"), nil, pebble.NoSync), db.Checkpoint(checkpoint, pebble.WithFlushedWAL()), db.Close()))
	return dir, checkpoint
}

// withManifest returns a copy of dir, with its manifest changed.
func withManifest(t *testing.T, dir string, change func([]byte) []byte) string {
	dir = testkit.CopyDir(t, dir)
	paths, _ := filepath.Glob(filepath.Join(dir, manifestPrefix+"*"))
	data, err := os.ReadFile(paths[len(paths)-1])
	must(t, errors.Join(err, os.WriteFile(paths[len(paths)-1], change(data), 0o600)))
	return dir
}

func TestAManifestThatHasLostASyncedChangeIsRefused(t *testing.T) {
	for _, logged := range []bool{false, true} {
		dir, checkpoint := flushed(t, logged)
		for kind, sound := range map[string]string{"database": dir, "checkpoint": checkpoint} {
			for harm, change := range map[string]func([]byte) []byte{
				"changed":   func(data []byte) []byte { data[len(data)-1] ^= 1; return data },
				"cut short": func(data []byte) []byte { return data[:len(data)-1] },
			} {
				t.Run(fmt.Sprintf("%s, %s, logged=%t", kind, harm, logged), func(t *testing.T) {
					damaged := withManifest(t, sound, change)
					checked := Check(t.Context(), vfs.Default, damaged, logged, func(*pebble.DB) error { return nil })
					_, opened := openAt(damaged, logged, false)
					for _, err := range []error{checked, opened} {
						if err == nil || !strings.Contains(err.Error(), manifestPrefix) {
							t.Errorf("got %v", err)
						}
					}
				})
			}
		}
	}
}

func TestAChangeThatACrashCutShortIsNoDamage(t *testing.T) {
	dir, _ := flushed(t, true)
	db, err := openAt(withManifest(t, dir, func(data []byte) []byte { return append(data, "half a record"...) }), true, false)
	must(t, err)
	defer db.Close()
	for _, key := range []string{"a", "b", "c"} {
		_, closer, err := db.Get([]byte(key))
		must(t, err)
		must(t, closer.Close())
	}
}

func TestADamagedChecksumFileIsIgnored(t *testing.T) {
	dir, _ := flushed(t, true)
	path := filepath.Join(dir, sumFile)
	sound, err := os.ReadFile(path)
	must(t, err)
	for i := range sound {
		flipped := []byte(string(sound))
		flipped[i] ^= 1
		for _, data := range [][]byte{flipped, sound[:i]} {
			must(t, errors.Join(os.WriteFile(path, data, 0o600), checkManifest(vfs.Default, dir)))
		}
	}
}

func FuzzAChecksumIsReadAsWrittenOrNotAtAll(f *testing.F) {
	f.Add((&manifestSum{size: 70, crc: 1, name: "MANIFEST-000001"}).encode())
	f.Add(make([]byte, 17))
	f.Fuzz(func(t *testing.T, data []byte) {
		fs := vfs.NewMem()
		must(t, disk.Create(fs, sumFile, strings.NewReader(string(data))))
		if sum, err := readSum(fs, ""); err != nil || sum != (manifestSum{}) && !bytes.HasPrefix(data, sum.encode()) {
			t.Errorf("got %+v, %v", sum, err)
		}
	})
}
