package state

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/lsm"
)

const (
	generationPrefix = "db-"
	markerName       = "current"
)

var errNoMarker = errors.New("the marker that names its database is missing")

// generations is a directory of numbered Pebble databases, with a marker file that names the one in
// use. A restore builds the next database beside the current one, and then moves the marker
// atomically. A crash therefore leaves the old state or the new, and never a mixture.
type generations struct {
	fs     vfs.FS
	dir    string
	marker *atomicfs.Marker
	number int
}

func openGenerations(cfg Config) (_ *generations, err error) {
	g := &generations{fs: lsm.OrderMarkers(cfg.FS), dir: cfg.Dir}
	if cfg.Create {
		if err := disk.MkdirAll(g.fs, g.dir); err != nil {
			return nil, err
		}
	}
	var name string
	g.marker, name, err = atomicfs.LocateMarker(g.fs, g.dir, markerName)
	if err != nil {
		return nil, err
	}
	if name == "" && cfg.Create {
		err = g.advance(func(dir string) error { return disk.MkdirAll(g.fs, dir) })
	} else {
		err = g.resume(name)
	}
	if err != nil {
		return nil, errors.Join(err, g.close())
	}
	return g, nil
}

// resume makes the named generation the current one, and removes any that a crash has left.
func (g *generations) resume(name string) error {
	number, err := strconv.Atoi(strings.TrimPrefix(name, generationPrefix))
	if err != nil {
		return errNoMarker
	}
	g.number = number
	return g.removeOthers()
}

func generationName(number int) string { return fmt.Sprintf("%s%06d", generationPrefix, number) }

func (g *generations) current() string { return g.fs.PathJoin(g.dir, generationName(g.number)) }

// advance calls build to create the next generation durably, and then switches to it.
func (g *generations) advance(build func(dir string) error) error {
	name := generationName(g.number + 1)
	if err := build(g.fs.PathJoin(g.dir, name)); err != nil {
		return err
	}
	if err := disk.SyncDir(g.fs, g.dir); err != nil {
		return err
	}
	if err := g.marker.Move(name); err != nil {
		return err
	}
	g.number++
	return g.removeOthers()
}

func (g *generations) removeOthers() error {
	names, err := g.fs.List(g.dir)
	for _, name := range names {
		if strings.HasPrefix(name, generationPrefix) && name != generationName(g.number) {
			err = errors.Join(err, g.fs.RemoveAll(g.fs.PathJoin(g.dir, name)))
		}
	}
	return err
}

func (g *generations) close() error { return g.marker.Close() }
