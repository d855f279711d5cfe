package engine

import (
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/engine/internal/timekeeper"
)

// WithHost returns o with host in place of the machine's clocks.
func (o Options) WithHost(host timekeeper.Host) Options {
	o.host = host
	return o
}

// WithFS returns o with the state kept on fs.
func (o Options) WithFS(fs vfs.FS) Options {
	o.fs = fs
	return o
}
