package sim

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/onceward/onceward/internal/disk"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// sectors returns a sector filled with each letter.
func sectors(letters string) (data []byte) {
	for _, letter := range []byte(letters) {
		data = append(data, slices.Repeat([]byte{letter}, sector)...)
	}
	return data
}

// withFile returns a disk with a durable file, and that file open.
func withFile(t *testing.T, name, letters string) (*Disk, vfs.File) {
	d := NewDisk()
	f, err := d.Create(name, "")
	must(t, err)
	_, err = f.Write(sectors(letters))
	must(t, err, f.Sync(), disk.SyncDir(d, "/"))
	return d, f
}

// describe lists the files of the root, with a letter for each sector, or 0 for a hole.
func describe(d *Disk) string {
	names, _ := d.List("/")
	for i, name := range names {
		data, _ := disk.ReadFile(d, name)
		names[i] += "="
		for s := range slices.Chunk(data, sector) {
			names[i] += string(max(s[0], '0'))
		}
	}
	return strings.Join(names, " ")
}

// wantLosses checks that power losses leave each of the states in want, and no other. The first
// must be what is left if nothing unsynced is kept, and the last if everything is.
func wantLosses(t *testing.T, d *Disk, describe func(*Disk) string, want ...string) {
	t.Helper()
	random, got := rand.New(rand.NewPCG(1, 1)), map[string]bool{}
	for range 200 {
		got[describe(d.AfterLoss(50, random))] = true
	}
	if got := slices.Sorted(maps.Keys(got)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("losses leave %q, want %q", got, want)
	}
	if none, all := describe(d.AfterLoss(Nothing, random)), describe(d.AfterLoss(Everything, random)); none != want[0] || all != want[len(want)-1] {
		t.Errorf("the worst loss leaves %q and the mildest %q, want the ends of %q", none, all, want)
	}
}

func TestAWriteCanBeTornUntilItIsSynced(t *testing.T) {
	d, f := withFile(t, "f", "a")
	_, err := f.WriteAt(sectors("x"), 0) // this one is overwritten in turn
	must(t, err)
	_, err = f.WriteAt(sectors("bcd"), 0)
	must(t, err)
	wantLosses(t, d, describe, "f=a", "f=b", "f=ac", "f=bc", "f=a0d", "f=b0d", "f=acd", "f=bcd")
	wantLosses(t, d.Copy(), describe, "f=a", "f=b", "f=ac", "f=bc", "f=a0d", "f=b0d", "f=acd", "f=bcd")
	must(t, f.Sync())
	wantLosses(t, d, describe, "f=bcd")
}

func TestChangesToADirectorySurviveInAnyOrderUntilItIsSynced(t *testing.T) {
	d, _ := withFile(t, "old", "a")
	must(t, disk.Create(d, "new", strings.NewReader("b")), d.Remove("old"))
	wantLosses(t, d, describe, "old=a", "", "new=b old=a", "new=b")
	if got := describe(d.AfterLoss(NewestName, rand.New(rand.NewPCG(1, 1)))); got != "new=b old=a" {
		t.Errorf("keeping %s leaves %q", NewestName, got)
	}
	must(t, disk.SyncDir(d, "/"))
	wantLosses(t, d, describe, "new=b")
}

func TestARenameIsAtomic(t *testing.T) {
	d, _ := withFile(t, "f", "a")
	must(t, disk.Create(d, "next", strings.NewReader("b")), disk.SyncDir(d, "/"), d.Rename("next", "f"))
	wantLosses(t, d, describe, "f=a next=b", "f=b")
}

func TestAHardLinkSharesItsDataEvenAfterALoss(t *testing.T) {
	d, f := withFile(t, "f", "a")
	must(t, d.Link("f", "g"), disk.SyncDir(d, "/"))
	wantError(t, d.Link("f", "g"), fs.ErrExist)
	_, err := f.WriteAt(sectors("b"), 0)
	must(t, err)
	wantLosses(t, d, describe, "f=a g=a", "f=b g=b")

	left := d.AfterLoss(Nothing, rand.New(rand.NewPCG(1, 1)))
	f, err = left.OpenReadWrite("f", "")
	must(t, err)
	_, err = f.Write(sectors("c"))
	if must(t, err, left.Remove("f")); describe(left) != "g=c" || describe(d) != "f=b g=b" {
		t.Errorf("the copy has %q, and the original %q", describe(left), describe(d))
	}
}

func TestAFullDiskTakesWhatFitsAndStillOverwrites(t *testing.T) {
	d, f := withFile(t, "f", "a")
	d.SetFree(sector)
	n, err := f.Write(sectors("bc"))
	wantError(t, err, syscall.ENOSPC)
	_, err = f.WriteAt(sectors("x"), 0)
	usage, _ := d.GetDiskUsage("/")
	if must(t, err); n != sector || usage.AvailBytes != 0 || describe(d) != "f=xb" {
		t.Errorf("it wrote %d bytes, and has %q with %d free", n, describe(d), usage.AvailBytes)
	}
}

func TestASyncThatFailsOrIsDroppedMakesNothingDurable(t *testing.T) {
	for injected, want := range map[error]error{syscall.EIO: syscall.EIO, ErrDropped: nil} {
		d, f := withFile(t, "f", "a")
		_, err := f.Write(sectors("b"))
		must(t, err)
		d.Before(func(errorfs.Op) error { return injected })
		wantError(t, f.Sync(), want)
		wantLosses(t, d, describe, "f=a", "f=ab")
	}
}

func TestBoltsStandInSyncsAsItsOptionsSay(t *testing.T) {
	for _, c := range []struct {
		opts raftboltdb.Options
		want []string
	}{
		{raftboltdb.Options{BoltOptions: &bbolt.Options{}}, []string{"n2"}},
		{raftboltdb.Options{BoltOptions: &bbolt.Options{}, NoSync: true}, []string{"", "n2"}},
	} {
		c.opts.Path = "raft.db"
		open := func(d *Disk) BoltFile { file, err := d.OpenBolt(c.opts); must(t, err); return file }
		d, _ := withFile(t, c.opts.Path, "")
		must(t, open(d).Set([]byte("vote"), []byte("n2")))
		wantLosses(t, d, func(d *Disk) string { vote, _ := open(d).Get([]byte("vote")); return string(vote) }, c.want...)
	}
}
