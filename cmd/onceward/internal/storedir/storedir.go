// Package storedir chooses a command's data directory, and keeps the command from making a second
// store by accident. An empty store in place of the real one would grant every key again.
//
// Nothing in this package changes a file.
package storedir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/disk/datadir"
)

// formerDefault is where earlier releases kept the data of serve, in the working directory.
const formerDefault = "onceward-data"

// NewStoreNotice is what every command says when it has created a store.
const NewStoreNotice = "this store is new and empty, and knows of nothing that ran before"

// NewNodeNotice replaces [NewStoreNotice] for a node of a cluster, whose peers may have the
// records.
const NewNodeNotice = "this node is new and empty; it joins its peers' store, or bootstraps an empty one if they are all new"

// Default returns the directory that serve uses without --data. It fails if there is a store in any
// other place that the same command may have used before.
func Default() (string, error) {
	// Under sudo, HOME may be that of either user. We would then open the wrong store, or leave
	// files that belong to root in the right one.
	if os.Getenv("SUDO_USER") != "" {
		return "", errors.New("under sudo there is no default data directory, because each user has a different one; give --data")
	}
	var dir string
	if home, _ := os.UserHomeDir(); filepath.IsAbs(home) {
		dir = filepath.Join(home, ".local", "state", "onceward")
		if runtime.GOOS == "darwin" {
			dir = filepath.Join(home, "Library", "Application Support", "onceward")
		}
	}
	others := []string{formerDefault}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		dir, others = filepath.Join(state, "onceward"), append(others, dir)
	}
	if dir == "" {
		return "", errors.New("there is no home directory to keep the data in; give --data, or set HOME or XDG_STATE_HOME to an absolute path")
	}
	// If the user moved a store to dir when dir already existed, mv has put the store inside it.
	others = append(others, filepath.Join(dir, formerDefault), filepath.Join(dir, filepath.Base(dir)))
	for _, other := range others {
		if err := checkNotOrphaned(other, dir); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// checkNotOrphaned fails if using dir could leave a store in other behind. It passes only if other
// does not exist, would be accepted as a new directory, or is the same directory as dir.
func checkNotOrphaned(other, dir string) error {
	_, err := os.Lstat(other)
	if other == "" || errors.Is(err, syscall.ENOTDIR) { // HOME may be /dev/null.
		return nil
	}
	id, err := datadir.Peek(other)
	if err != nil {
		return fmt.Errorf("there may be a store in %s, so serve needs --data: %w", display.AbsPath(other), err)
	}
	found, _ := os.Stat(other)
	used, err := os.Stat(dir)
	if id.IsNew() || os.SameFile(found, used) {
		return nil
	}
	remedy := "give --data with the one that you mean"
	if err != nil {
		remedy = fmt.Sprintf("give --data %s to go on using it, or move it to %s while it is stopped", display.ShellWord(display.AbsPath(other)), dir)
	}
	return fmt.Errorf("there is a store in %s, but without --data, serve would use %s and grant its keys again; %s", display.AbsPath(other), dir, remedy)
}

// Check fails if a command must not open dir, and otherwise reports whether opening it would create
// a store. If cluster is not empty, dir must hold the store with that id.
func Check(flags *pflag.FlagSet, dir, cluster string) (isNew bool, _ error) {
	id, err := datadir.Peek(dir)
	switch {
	case err != nil:
		return false, err
	case id.Mode == datadir.Restored && cluster != "" && flags.Changed("peers"):
		// The directory's present id would be accepted now, but refused at the next start.
		return false, fmt.Errorf("%s was restored or recovered, and gets a new id when it bootstraps its cluster; "+
			"leave %s out for this start, and then pin the id that status shows", dir, envflag.Source(flags, "cluster"))
	case !id.IsNew():
		return false, CheckCluster(dir, id.StoreID(), cluster)
	case cluster != "":
		return false, fmt.Errorf("there is no store in %s, and %s asks for %s; check the path and that its volume is mounted, "+
			"or leave that setting out to start empty", dir, envflag.Source(flags, "cluster"), cluster)
	case !filepath.IsAbs(dir) && !envflag.OnCommandLine(flags, "data"):
		// A relative ONCEWARD_DATA would create another empty store in each working directory.
		return false, fmt.Errorf("there is no store in %s; to create one, make ONCEWARD_DATA an absolute path, or give --data", dir)
	}
	return true, nil
}

// CheckCluster fails if want is set and differs from has, which is the id of the store in dir.
func CheckCluster(dir, has, want string) error {
	if want == "" || want == has {
		return nil
	}
	return fmt.Errorf("%s is cluster %s, not %s; check the path and which volume is mounted there", dir, has, want)
}
