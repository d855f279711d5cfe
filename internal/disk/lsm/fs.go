package lsm

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
)

// openMarked is [pebble.Open], which without one of its markers says that the database
// does not exist, or that it does.
func openMarked(dir string, opts *pebble.Options) (*pebble.DB, error) {
	db, err := pebble.Open(dir, opts)
	if errors.Is(err, pebble.ErrDBDoesNotExist) || errors.Is(err, pebble.ErrDBNotPristine) {
		return nil, fmt.Errorf("%s is damaged: one of its marker.* files is missing", dir)
	}
	return db, err
}

// markersLastFS makes the names in a directory durable before a marker joins them.
//
// Each time it opens, Pebble creates a manifest and then a marker that names it,
// and syncs their directory once, after both. A filesystem may store the two
// names in either order, and with only the marker the database never opens again.
type markersLastFS struct{ vfs.FS }

func (fs markersLastFS) Unwrap() vfs.FS { return fs.FS }

func (fs markersLastFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasPrefix(fs.PathBase(name), "marker."+manifestMarker+".") {
		if err := disk.SyncDir(fs.FS, fs.PathDir(name)); err != nil {
			return nil, err
		}
	}
	return fs.FS.Create(name, category)
}
