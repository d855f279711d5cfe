package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.KeepFilesInMemory()
	testkit.Main(m)
}

func entryData(index uint64) []byte { return bytes.Repeat(fmt.Appendf(nil, "entry %d;", index), 30) }

// readAll opens the log at path, and fails if it holds a wrong entry.
func readAll(t *testing.T, path string) error {
	fatal := disk.NewFatal()
	return fatal.Close(func() error {
		cfg := config(path)
		cfg.Fatal = fatal
		s, err := Open(cfg)
		if err != nil {
			return err
		}
		defer s.Close()
		for index := range uint64(entryCount) {
			if log := new(raft.Log); s.GetLog(index+1, log) == nil && (log.Term != 1 || !bytes.Equal(log.Data, entryData(index+1))) {
				t.Errorf("entry %d reads as %+v", index+1, log)
			}
		}
		return nil
	})
}

const entryCount = 40

func TestDamageGivesAnErrorAndNeverAWrongEntryOrAPanic(t *testing.T) {
	path := filepath.Join(t.TempDir(), "raft.db")
	s, err := Create(config(path))
	if err != nil {
		t.Fatal(err)
	}
	var logs []*raft.Log
	for index := range uint64(entryCount) {
		logs = append(logs, &raft.Log{Index: index + 1, Term: 1, Data: entryData(index + 1)})
	}
	err = errors.Join(s.StoreLogs(logs), s.Close(), readAll(t, path))
	sound, _ := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}

	used, page := len(bytes.TrimRight(sound, "\x00")), os.Getpagesize()
	random, caught := rand.New(rand.NewPCG(1, 1)), 0
	for round := range 600 {
		damaged := slices.Clone(sound)
		switch at := random.IntN(used); round % 3 {
		case 0:
			damaged[at] ^= 1 << random.IntN(8)
		case 1: // where a page keeps its header and its keys
			damaged[at/page*page+random.IntN(200)] ^= 1 << random.IntN(8)
		case 2:
			damaged = damaged[:at]
		}
		path := fmt.Sprint(path, round) // a failed open may keep its file locked
		if err := os.WriteFile(path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		if readAll(t, path) != nil {
			caught++
		}
	}
	if caught < 200 {
		t.Errorf("only %d were caught, so most missed the data", caught)
	}
}

// A small log is all in one page, with the term and the vote. A length there that
// points outside the page would have Bolt end the process.
func TestNoByteOfASmallLogCanChangeUnnoticed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "raft.db")
	s, err := Create(config(path))
	if err != nil {
		t.Fatal(err)
	}
	logs := []*raft.Log{{Index: 1, Term: 1, Data: []byte("one")}, {Index: 2, Term: 1, Data: []byte("two")}}
	if err := errors.Join(s.SetUint64([]byte("CurrentTerm"), 7), s.StoreLogs(logs), s.Close()); err != nil {
		t.Fatal(err)
	}
	sound, _ := os.ReadFile(path)
	start := bytes.Index(sound, []byte("two")) / os.Getpagesize() * os.Getpagesize()
	for at := range len(bytes.TrimRight(sound[start:][:os.Getpagesize()], "\x00")) {
		damaged := slices.Clone(sound)
		damaged[start+at] ^= []byte{0x10, 0x02}[at%2]
		cfg := config(filepath.Join(testkit.CopyDir(t, filepath.Dir(path)), "raft.db"))
		if err := os.WriteFile(cfg.Path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		_ = cfg.Fatal.Close(func() error {
			s, err := Open(cfg)
			if err != nil {
				return err
			}
			defer s.Close()
			term, _ := s.GetUint64([]byte("CurrentTerm"))
			last, _ := s.LastIndex()
			if log := new(raft.Log); term != 7 || last < 2 || s.GetLog(2, log) == nil && string(log.Data) != "two" {
				t.Errorf("with byte %d damaged, it has term %d and ends at %d", at, term, last)
			}
			return nil
		})
	}
}
