package logstore

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

// FuzzVerifyFile damages a sound file, because Bolt would refuse random input at its first page.
func FuzzVerifyFile(f *testing.F) {
	path := filepath.Join(f.TempDir(), "raft.db")
	s, err := Create(config(path))
	if err != nil {
		f.Fatal(err)
	}
	var logs []*raft.Log
	for index := range uint64(entryCount) {
		logs = append(logs, &raft.Log{Index: index + 1, Term: 1, Data: entryData(index + 1)})
	}
	err = errors.Join(s.StoreLogs(logs), s.Close())
	sound, unread := os.ReadFile(path)
	if err := errors.Join(err, unread); err != nil {
		f.Fatal(err)
	}
	used := len(bytes.TrimRight(sound, "\x00"))

	f.Add(uint8(0), uint16(0), []byte{}, false)
	f.Add(uint8(4), uint16(10), []byte{0xff, 0xff}, false)
	f.Add(uint8(5), uint16(20), []byte{}, true)
	f.Fuzz(func(t *testing.T, page uint8, offset uint16, damage []byte, cut bool) {
		damaged, at := slices.Clone(sound), (int(page)*os.Getpagesize()+int(offset))%used
		copy(damaged[at:], damage)
		if cut {
			damaged = damaged[:at]
		}
		path := filepath.Join(t.TempDir(), "raft.db")
		if err := os.WriteFile(path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := readAll(t, path); err != nil && bytes.Equal(damaged, sound) {
			t.Fatal(err)
		}
	})
}
