package datadir

import (
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	json "github.com/go-json-experiment/json/v1"

	"github.com/onceward/onceward/internal/disk"
)

// format is the version of the directory's layout and of everything in it. A release refuses a
// directory with a higher one.
const format = 2

// Mode is how a directory is used.
type Mode string

// The modes of a directory.
const (
	Standalone Mode = "standalone"
	Cluster    Mode = "cluster"

	// A Restored directory has records but belongs to no store yet. It becomes Cluster when it
	// bootstraps a cluster, or Standalone when it is resumed on its own.
	Restored Mode = "restored"

	// A directory has one of these modes during a restore or a recovery, and becomes Restored when
	// that succeeds. No store opens a directory that was left in one of them.
	Restoring  Mode = "restoring"
	Recovering Mode = "recovering"
)

// Identity is the content of a directory's identity file, onceward.json.
type Identity struct {
	Format int    `json:"format"`
	Mode   Mode   `json:"mode"`
	NodeID string `json:"node_id"`

	// ClusterID is the store's id, also in a standalone store. It is set after all other files
	// have been created, and before any call is answered. Once it is set, a missing file is
	// damage, and is not created again.
	ClusterID string `json:"cluster_id,omitempty"`

	// These are set only in a cluster. InitialVoters maps the names of the members that the cluster was
	// bootstrapped with to their node ids. LogStore names the database that holds the Raft log.
	Name          string            `json:"name,omitempty"`
	InitialVoters map[string]string `json:"founders,omitempty"`
	LogStore      string            `json:"log_store,omitempty"`
}

// StoreID returns the id that the store reports to its clients. A restored directory uses its node
// id until it bootstraps a cluster, and keeps that id if it becomes a standalone store.
func (id Identity) StoreID() string {
	if id.Mode == Restored {
		return id.NodeID
	}
	return id.ClusterID
}

// IsNew reports whether the directory has never been part of a store: it has no identity, its
// first start was interrupted, or its node never joined a cluster.
func (id Identity) IsNew() bool {
	return id.ClusterID == "" && (id.Mode == "" || id.Mode == Standalone || id.Mode == Cluster)
}

// storedIdentity is the format of the identity file. Without the checksum, damage to the cluster id
// could make the directory look new, and its store would be created again, empty.
type storedIdentity struct {
	Identity
	Checksum string `json:"checksum"`
}

// checksum is taken over the compact JSON of id, so that encoding is part of the format.
func (id Identity) checksum() string {
	compact, _ := json.Marshal(id) // cannot fail for these field types
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(compact))
}

func (id Identity) encode() []byte {
	data, _ := json.MarshalIndent(storedIdentity{id, id.checksum()}, "", "  ") // cannot fail either
	return append(data, '\n')
}

// readIdentity reads the identity file of the directory dir.
func readIdentity(fsys vfs.FS, dir string) (Identity, error) {
	path := filepath.Join(dir, identityFile)
	data, err := disk.ReadFile(fsys, path)
	if err != nil {
		return Identity{}, err
	}
	id, err := decodeIdentity(data)
	if err != nil {
		return Identity{}, fmt.Errorf("%s %w", path, err)
	}
	return id, nil
}

// decodeIdentity parses an identity file. Its errors are worded to follow the file's name.
func decodeIdentity(data []byte) (Identity, error) {
	// Check the format first, because a newer one may have changed any other field.
	var version struct{ Format int }
	if json.Unmarshal(data, &version) == nil && version.Format > format {
		return Identity{}, fmt.Errorf("has data format %d, and this release reads up to %d; use a newer onceward", version.Format, format)
	}
	var stored storedIdentity
	if json.Unmarshal(data, &stored) != nil || stored.Checksum != stored.checksum() {
		return Identity{}, errors.New("is damaged or has been edited; put back a copy of it, or use another directory")
	}
	if !slices.Contains([]Mode{Standalone, Cluster, Restored, Restoring, Recovering}, stored.Mode) {
		return Identity{}, fmt.Errorf("has the mode %.40q, which this release does not know; use a newer onceward", stored.Mode)
	}
	return stored.Identity, nil
}
