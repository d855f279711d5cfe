// Package datadir locks a data directory, and keeps the identity file that says which store the
// directory belongs to and how it is used.
//
// Only one process has a directory open at a time. The package refuses a directory that holds
// somebody else's files, which the store could harm. It also refuses one that only seems to be
// empty, because a store that wrongly starts empty grants every key a second time.
package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/env"
)

const (
	identityFile = "onceward.json"
	lockFile     = "onceward.lock"
)

// StateDir is the subdirectory that holds the records, in every mode.
const StateDir = "state"

// Dir is a locked data directory.
type Dir struct {
	path     string
	env      *env.Env
	lock     io.Closer
	identity atomic.Pointer[Identity]
}

// Exists reports whether path holds a store.
func Exists(path string) bool { return exists(vfs.Default, path) }

func exists(fsys vfs.FS, path string) bool {
	_, err := fsys.Stat(filepath.Join(path, identityFile))
	return err == nil
}

// Open locks the directory at path, and creates it with the given mode if it is new. An existing
// directory must have that mode, or be [Restored].
func Open(e *env.Env, path string, mode Mode) (*Dir, error) {
	d, err := lock(e, path, mode)
	if err != nil {
		return nil, err
	}
	switch d.Identity().Mode {
	case mode, Restored:
		// A process that was killed may have replaced a file, and not yet made that durable.
		err = disk.SyncDir(e.FS, d.path)
		if err == nil {
			return d, nil
		}
	case Cluster:
		err = fmt.Errorf("%s belongs to a node of a cluster; start it with its name and peers, or use another directory", d.path)
	case Standalone:
		err = fmt.Errorf("%s holds a standalone store; open it without peers, or back it up and restore that for a cluster", d.path)
	default:
		err = d.Unfinished()
	}
	return nil, errors.Join(err, d.Close())
}

// Existing locks the directory at path, which must already hold a store. Any mode is accepted.
func Existing(path string) (*Dir, error) {
	if !Exists(path) {
		return nil, fmt.Errorf("there is no store in %s; check the path", path)
	}
	return lock(env.System(), path, "")
}

// Fresh locks the directory at path as the target of a restore. The directory must be empty or
// missing, or hold an unfinished restore, whose records Fresh deletes.
func Fresh(path string) (*Dir, error) {
	d, err := lock(env.System(), path, Restoring)
	if err != nil {
		return nil, err
	}
	if d.Identity().Mode != Restoring {
		return nil, errors.Join(fmt.Errorf("%s is not empty, and a restore overwrites nothing; use an empty or new directory", path), d.Close())
	}
	if err := d.DropState(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Unfinished returns an error if the directory holds an interrupted restore or recovery.
func (d *Dir) Unfinished() error {
	switch d.Identity().Mode {
	case Restoring:
		return fmt.Errorf("%s holds a restore that did not finish; restore again, or empty it", d.path)
	case Recovering:
		return fmt.Errorf("%s holds a recovery that did not finish; recover it again", d.path)
	default:
		return nil
	}
}

// lock locks the directory at path and loads its identity. A new directory gets an identity with
// the given mode; if mode is empty, a missing identity is an error.
func lock(e *env.Env, path string, mode Mode) (*Dir, error) {
	if path == "" {
		return nil, errors.New("no data directory was given")
	}
	d := &Dir{path: filepath.Clean(path), env: e}
	if !exists(e.FS, d.path) {
		if err := checkNewName(e.FS, d.path); err != nil {
			return nil, err
		}
	}
	if err := disk.MkdirAll(e.FS, d.path); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	if err := checkOurs(e.FS, d.path); err != nil {
		return nil, err
	}
	if err := d.acquire(); err != nil {
		return nil, err
	}
	if err := d.load(mode); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// checkOurs refuses a directory that has files but no identity. It allows what an interrupted first
// start leaves behind, and what a fresh volume may hold: lost+found and hidden files.
func checkOurs(fsys vfs.FS, path string) error {
	names, err := fsys.List(path)
	if err != nil {
		return fmt.Errorf("read the data directory: %w", err)
	}
	if exists(fsys, path) {
		return nil
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		if name != lockFile && name != identityFile+disk.TempSuffix && name != "lost+found" && !strings.HasPrefix(name, ".") {
			return fmt.Errorf("%s is not a onceward data directory: it has %q and no %s; use an empty or new directory",
				path, name, identityFile)
		}
	}
	return nil
}

// acquire takes the lock without waiting.
func (d *Dir) acquire() (err error) {
	d.lock, err = d.env.Lock(d.Path(lockFile))
	if errors.Is(err, env.ErrInUse) {
		return fmt.Errorf("%s is %w; stop it, reach it by its address, or use another directory", d.path, err)
	} else if err != nil {
		return fmt.Errorf("lock the data directory: %w", err)
	}
	return nil
}

func (d *Dir) load(mode Mode) error {
	id, err := readIdentity(d.env.FS, d.path)
	if errors.Is(err, fs.ErrNotExist) && mode != "" {
		return d.Reset(mode)
	}
	d.identity.Store(&id)
	return err
}

// Identity returns the identity that was last loaded or saved.
func (d *Dir) Identity() Identity { return *d.identity.Load() }

// Save replaces the identity durably.
func (d *Dir) Save(id Identity) error {
	if err := disk.Replace(d.env.FS, d.Path(identityFile), bytes.NewReader(id.encode())); err != nil {
		return fmt.Errorf("write the data directory's identity: %w", err)
	}
	d.identity.Store(&id)
	return nil
}

// Upgrade records this release's format in the identity, so that older releases refuse the
// directory. Call it before, or soon after, storing anything that they cannot read.
func (d *Dir) Upgrade() error {
	id := d.Identity()
	if id.Format == format {
		return nil
	}
	id.Format = format
	return d.Save(id)
}

// Reset gives the directory a new identity, with the given mode, a new node id and no cluster.
func (d *Dir) Reset(mode Mode) error {
	return d.Save(Identity{Format: format, Mode: mode, NodeID: d.env.NewID()})
}

// DropState deletes the records. It is for cleaning up after an unfinished restore.
func (d *Dir) DropState() error { return d.env.FS.RemoveAll(d.Path(StateDir)) }

// NewID returns a random id for a store.
func (d *Dir) NewID() string { return d.env.NewID() }

// Path returns the path of name within the directory.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// Close unlocks the directory.
func (d *Dir) Close() error { return d.lock.Close() }
