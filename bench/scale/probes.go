//go:build linux

package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/onceward/onceward/internal/harness/launch"
)

// diskUse is the number of bytes that a node's directory takes on its disk.
type diskUse struct {
	State    uint64 `json:"state"`
	Snapshot uint64 `json:"snapshot"` // only what it does not share with the state
	Log      uint64 `json:"log"`      // includes the few bytes that are in none of the three
}

func (d diskUse) total() uint64 { return d.State + d.Snapshot + d.Log }

// measureDisk counts the blocks of each file only once, because a snapshot consists of hard links
// to the state's files. It skips files that a running node deletes meanwhile.
func measureDisk(dir string) (use diskUse, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return use, err
	}
	seen := map[uint64]bool{}
	count := func(root string, total *uint64) error {
		return filepath.Walk(root, func(_ string, info fs.FileInfo, err error) error {
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err != nil || info.IsDir() {
				return err
			}
			if stat := info.Sys().(*syscall.Stat_t); !seen[stat.Ino] {
				const blockBytes = 512
				seen[stat.Ino] = true
				*total += uint64(stat.Blocks) * blockBytes
			}
			return nil
		})
	}
	err = errors.Join(
		count(filepath.Join(dir, "state"), &use.State),
		count(filepath.Join(dir, "snapshots"), &use.Snapshot),
	)
	// Everything else counts as the log, since each kind of log store has its own file names.
	for _, entry := range entries {
		if name := entry.Name(); name != "state" && name != "snapshots" {
			err = errors.Join(err, count(filepath.Join(dir, name), &use.Log))
		}
	}
	return use, err
}

// evict drops the files under dir from the kernel's page cache, except for pages that are not yet
// on the disk. It skips files that a running node deletes meanwhile.
func evict(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil //nolint:nilerr // A directory that is gone has nothing in the cache.
		}
		f, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		return errors.Join(unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
	})
}

// busySeconds returns the processor time that the nodes have used between them.
func busySeconds(nodes []*launch.Node) (seconds float64, _ error) {
	for _, node := range nodes {
		process, err := procfs.NewProc(node.PID())
		if err != nil {
			return 0, err
		}
		stat, err := process.Stat()
		if err != nil {
			return 0, err
		}
		seconds += stat.CPUTime()
	}
	return seconds, nil
}

// peakMemory returns the most bytes that a process has had resident.
func peakMemory(pid int) (uint64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return status.VmHWM, err
}
