package lsm

import (
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
)

const markerPrefix = "marker."

// OrderMarkers returns a filesystem on which a power loss never leaves a marker without a file.
//
// To move a marker, Pebble v2.1.7 creates the new file and removes the old one, and only then syncs
// the directory (vfs/atomicfs/marker.go:196, 221, 227). Nothing promises that those two changes
// reach the disk in order, and if only the removal does, the database never opens again.
func OrderMarkers(fs vfs.FS) vfs.FS { return markersFS{fs} }

type markersFS struct{ vfs.FS }

func (fs markersFS) Unwrap() vfs.FS { return fs.FS }

func (fs markersFS) Remove(path string) error {
	if strings.HasPrefix(fs.PathBase(path), markerPrefix) {
		if err := disk.SyncDir(fs.FS, fs.PathDir(path)); err != nil {
			return err
		}
	}
	return fs.FS.Remove(path)
}
