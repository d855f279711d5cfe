package system

import (
	"errors"
	"os"
	"time"
)

// traversable is the mode of the directories. It lets a server that runs as another user reach its
// own directory, but not list the others.
const traversable = 0o711

// Workspace is the directory of one run. It holds all that the run writes.
type Workspace struct {
	RoundTrip time.Duration // It is added between the nodes of each replicated system.

	dir      string
	onceward string // the binary, once it is built
}

// NewWorkspace makes a directory in parent, which must be an absolute path because the servers run
// in directories of their own. Close removes the new directory.
func NewWorkspace(parent string) (*Workspace, error) {
	dir, err := makeDirectory(parent, "onceward-peers")
	if err != nil {
		return nil, err
	}
	return &Workspace{dir: dir}, nil
}

// Close removes the directory. Close every Instance first.
func (w *Workspace) Close() error { return os.RemoveAll(w.dir) }

func (w *Workspace) subdirectory(name string) (string, error) { return makeDirectory(w.dir, name) }

func makeDirectory(parent, name string) (string, error) {
	dir, err := os.MkdirTemp(parent, name+"-")
	if err != nil {
		return "", err
	}
	if err := os.Chmod(dir, traversable); err != nil {
		return "", errors.Join(err, os.Remove(dir))
	}
	return dir, nil
}
