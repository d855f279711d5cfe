package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// span is a log with no gaps, whose entries up to cut have term 1, and the rest 2.
type span struct{ first, last, cut uint64 }

func (s span) entry(index uint64) *raft.Log {
	term := uint64(1)
	if index > s.cut {
		term = 2
	}
	return &raft.Log{Index: index, Term: term, Data: bytes.Repeat(fmt.Append(nil, index, term), 1+int(index%5*index%7)*2000)}
}

func (s span) check(l *pebbleLog) error {
	first, _ := l.FirstIndex()
	last, _ := l.LastIndex()
	if first != min(s.first, s.last) || last != s.last {
		return fmt.Errorf("it has %d to %d, not %d to %d", first, last, s.first, s.last)
	}
	for index := s.first; index <= last; index++ {
		var got raft.Log
		if err := l.GetLog(index, &got); err != nil || verifyEntry(index, &got) != nil || got.Term != s.entry(index).Term {
			return fmt.Errorf("entry %d is not as it was stored: %w", index, err)
		}
	}
	return nil
}

// losePower appends, truncates and replaces a tail, through rotations of Pebble's
// write-ahead log, and simulates power losses along the way. Each loss must leave the Raft log as
// it was either before or after the call in progress.
func losePower(t *testing.T, drops func(path string) bool) error {
	cfg, random := config("/raft.db"), rand.New(rand.NewPCG(1, 1))
	disk, steps := sim.NewDisk(), new(testkit.Steps)
	disk.Before(steps.Hook)
	cfg.FS = disk
	l, err := openPebbleLog(cfg, true)
	if err != nil {
		t.Fatal(err)
	}
	type outage struct {
		files         *sim.Disk
		before, after span
	}
	var outages []outage
	now := outage{before: span{1, 0, 60}, after: span{1, 0, 60}}
	sometimes := func(errorfs.Op) {
		if random.IntN(6) == 0 {
			now.files = disk.AfterLoss([]sim.Kept{sim.Nothing, sim.NewestName, 50}[random.IntN(3)], random)
			outages = append(outages, now)
		}
	}
	steps.Between(func() { steps.Before, steps.Drops = sometimes, drops })
	step := func(to span, call func() error) {
		steps.Between(func() { now.after = to })
		if err := call(); err != nil {
			t.Fatal(err)
		}
		steps.Between(func() { now.before = to })
	}
	grow := func(s span, last uint64) {
		for s.last < last {
			s.last += 2
			step(s, func() error { return l.StoreLogs(withChecksums([]*raft.Log{s.entry(s.last - 1), s.entry(s.last)})) })
		}
	}
	grow(span{1, 0, 60}, 60)
	step(span{21, 60, 60}, func() error { return l.DeleteRange(1, 20) })
	step(span{21, 50, 50}, func() error { return l.DeleteRange(51, 60) })
	grow(span{21, 50, 50}, 120)
	steps.Between(func() { steps.Before = nil })
	if err := l.Close(); err != nil || len(outages) < 10 {
		t.Fatalf("%d outages: %v", len(outages), err)
	}

	for _, o := range outages {
		cfg.FS, cfg.SnapshotIndex = o.files, o.after.first-1
		l, err := openPebbleLog(cfg, false)
		if err != nil {
			return err
		}
		err = o.before.check(l)
		if err != nil {
			err = o.after.check(l)
		}
		err = errors.Join(err, l.Close())
		if err != nil {
			return err
		}
	}
	return nil
}

func TestThePebbleLogKeepsEveryCallThatReturnedThroughAPowerLoss(t *testing.T) {
	if err := losePower(t, nil); err != nil {
		t.Error(err)
	}
	if losePower(t, func(path string) bool { return strings.HasSuffix(path, ".log") }) == nil {
		t.Error("with its syncs dropped, it still lost nothing")
	}
}

// Each of these would open with fewer entries than the node has acknowledged.
func TestAPebbleLogThatIsNotWholeOrNotOursIsRefused(t *testing.T) {
	remove := func(pattern string) func(*Config) {
		return func(cfg *Config) {
			paths, _ := filepath.Glob(cfg.Path + pebbleSuffix + pattern)
			for _, path := range paths {
				_ = os.RemoveAll(path)
			}
		}
	}
	for want, spoil := range map[string]func(*Config){
		"no such file":       remove(""),
		"has no .log file":   remove("/*.log"),
		"marker.* files":     remove("/marker.*"),
		"identity says Bolt": func(cfg *Config) { cfg.Pebble = false },
		"not this node's": func(cfg *Config) {
			other := config(filepath.Join(t.TempDir(), "raft.db"))
			other.NodeID = "another"
			l, _ := openPebbleLog(other, true)
			remove("")(cfg)
			_ = errors.Join(l.Close(), os.Rename(other.Path+pebbleSuffix, cfg.Path+pebbleSuffix))
		},
	} {
		s, path := filledIn(t, true, 1, 1)
		_ = s.Close()
		cfg := config(path)
		cfg.Pebble = true
		spoil(&cfg)
		if _, err := Open(cfg); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), remedy) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// The process is killed at each step of replacing the log's tail, and then a file is lost.
func TestALostWriteAheadLogNeitherShortensTheLogNorMixesTwoTails(t *testing.T) {
	const last, cut = 30, 28
	old, replaced := span{1, last, last}, span{1, cut + 1, cut}
	for _, inTables := range []uint64{10, last} {
		cfg := config("/raft.db")
		disk, steps := sim.NewDisk(), new(testkit.Steps)
		disk.Before(steps.Hook)
		cfg.FS, cfg.Pebble = disk, true
		s, err := Create(cfg)
		for index := uint64(1); index <= last && err == nil; index++ {
			err = s.StoreLog(old.entry(index))
			if index == inTables {
				err = s.entries.(*pebbleLog).db.Flush()
			}
		}
		if err != nil {
			t.Fatal(err)
		}
		var kills []*sim.Disk
		steps.Between(func() { steps.Before = func(errorfs.Op) { kills = append(kills, disk.Copy()) } })
		err = errors.Join(s.DeleteRange(cut+1, last), s.StoreLog(replaced.entry(cut+1)))
		steps.Between(func() { steps.Before = nil })
		err = errors.Join(err, s.Close())
		if err != nil || len(kills) == 0 {
			t.Fatalf("%d kills: %v", len(kills), err)
		}

		for _, killed := range kills {
			names, _ := killed.List(cfg.Path + pebbleSuffix)
			logs := slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".log") })
			for _, lost := range append(logs, "nothing") {
				cfg.FS = killed.Copy()
				_ = cfg.FS.Remove(filepath.Join(cfg.Path+pebbleSuffix, lost))
				l, err := openPebbleLog(cfg, false)
				if err != nil {
					if lost == "nothing" {
						t.Error(err)
					}
					continue
				}
				if old.check(l) != nil && replaced.check(l) != nil {
					err = span{1, cut, cut}.check(l)
				}
				err = errors.Join(err, l.Close())
				if err != nil {
					t.Errorf("with %d entries in tables and %s lost: %v", inTables, lost, err)
				}
			}
		}
	}
}

func TestAClosedPebbleLogLosesNothingToDamageInItsWriteAheadLog(t *testing.T) {
	cfg := config(filepath.Join(t.TempDir(), "raft.db"))
	l, err := openPebbleLog(cfg, true)
	if err != nil {
		t.Fatal(err)
	}
	for index := range uint64(3) {
		err = errors.Join(err, l.StoreLogs(withChecksums([]*raft.Log{{Index: index + 1, Data: []byte("sound")}})))
	}
	err = errors.Join(err, l.Close())
	paths, _ := filepath.Glob(cfg.Path + pebbleSuffix + "/*.log")
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		err = errors.Join(err, os.WriteFile(path, bytes.Replace(data, []byte("sound"), []byte("round"), 1), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	l, err = openPebbleLog(cfg, false)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if last, err := l.LastIndex(); last != 3 {
		t.Errorf("it ends at %d: %v", last, err)
	}
}

func TestTruncatingAnIdlePebbleLogFreesItsSpace(t *testing.T) {
	cfg := config("/raft.db")
	cfg.FS = vfs.NewMem()
	l, err := openPebbleLog(cfg, true)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	const entries, size = 200, 100 << 10
	for index := range uint64(entries) {
		err = errors.Join(err, l.StoreLogs(withChecksums([]*raft.Log{{Index: index + 1, Data: make([]byte, size)}})))
	}
	err = errors.Join(err, l.db.Flush(), l.DeleteRange(1, entries-1))
	if err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "most tables are gone", func() bool { return l.db.Metrics().Total().TablesSize < entries*size/2 })
}
