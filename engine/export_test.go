package engine

import (
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// WithWall returns o with wall in place of the host's clock.
func (o Options) WithWall(wall func() time.Time) Options {
	o.wall = wall
	return o
}

// WithFS returns o with the state kept on fs.
func (o Options) WithFS(fs vfs.FS) Options {
	o.fs = fs
	return o
}
