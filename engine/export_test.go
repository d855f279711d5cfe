package engine

import (
	"cmp"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/testing/sim"
)

// WithHost returns o with clocks in place of the machine's.
func (o Options) WithHost(clocks env.Clocks) Options {
	o.env = new(*cmp.Or(o.env, env.System()))
	o.env.Clocks = clocks
	return o
}

// WithFS returns o with the files kept on fs.
func (o Options) WithFS(fs vfs.FS) Options {
	o.env = new(*cmp.Or(o.env, env.System()))
	o.env.FS = fs
	return o
}

// WithDisk returns o with the files, and their lock too, on a simulated disk.
func (o Options) WithDisk(disk *sim.Disk) Options {
	o = o.WithFS(disk)
	o.env.Lock = disk.Lock
	return o
}
