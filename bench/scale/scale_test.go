//go:build linux

package main

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestDiskCountsAHardLinkOnce(t *testing.T) {
	dir := t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	write := func(name string, mebibytes int) error {
		data := make([]byte, mebibytes*mebibyte)
		_, _ = rand.Read(data) // so that no filesystem compresses it
		return errors.Join(os.MkdirAll(filepath.Dir(path(name)), 0o700), os.WriteFile(path(name), data, 0o600))
	}
	if err := errors.Join(
		write("state/db/live.sst", 3), write("snapshots/1/old.sst", 1), write("raft.db", 1), write("raft.db.large/7", 1),
		os.Link(path("state/db/live.sst"), path("snapshots/1/live.sst")),
	); err != nil {
		t.Fatal(err)
	}
	use, err := measureDisk(dir)
	if got := each([]uint64{use.State, use.Snapshot, use.Log}, mebibytes); err != nil || got != "3 / 1 / 2" {
		t.Errorf("state, snapshot and log are %s MiB; error %v", got, err)
	}
}

func TestSecondsAroundASnapshot(t *testing.T) {
	var claims seconds
	for second := range 10 {
		claims.record(time.Duration(second)*time.Second, time.Duration(second)*10*time.Microsecond)
	}
	got := claims.during(near([]snapshot{{At: 4.5, Node: "n1"}, {At: 4.75, Node: "n2"}}))
	if want := (latency{Seconds: 3, Count: 3, P50: 0.04, P99: 0.05, P999: 0.05}); got != want {
		t.Errorf("got %+v, want seconds 3 to 5: %+v", got, want)
	}
}

func TestPeaksByThird(t *testing.T) {
	var samples []diskSample
	for at, bytes := range []uint64{1, 2, 9, 3, 4, 5, 6} { // the last is from after the end
		samples = append(samples, diskSample{At: float64(at), diskUse: diskUse{State: bytes, Log: 10}})
	}
	if got := peaksByThird(samples, 6*time.Second); got != [3]uint64{12, 19, 16} {
		t.Errorf("got %v", got)
	}
}

func TestAFootprintHasTheFullestMomentAndTheLargestOfEachPart(t *testing.T) {
	got := footprintOf(phase{Disk: []diskSample{{0, diskUse{1, 5, 1}}, {1, diskUse{4, 2, 2}}, {2, diskUse{2, 0, 3}}}}, 3*time.Second)
	if got.DiskPeaks != [3]uint64{7, 8, 5} || got.Parts != (diskUse{4, 5, 3}) {
		t.Errorf("got %+v", got)
	}
}

func TestFlags(t *testing.T) {
	o, err := parse([]string{"growth", "--keys", "2_000, 1000,2000"})
	if err != nil || !o.growth || o.steady || !slices.Equal(o.sizes, []uint64{1000, 2000}) {
		t.Errorf("got %+v, and error %v", o, err)
	}
	for args, want := range map[string]string{
		"--keys 1,000,000": `"000" is not from 1`,
		"--duration 1m":    "three times --ttl",
		"--sample 5":       "has no unit",
		"--plot out.txt":   "must end in .png",
		"shrink":           "is not a part",
	} {
		if _, err := parse(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
